import { classified, kindOf } from "../../../../core/failure.ts";
import { text } from "../../../../redis/bytes.ts";
import type { Confirm, Primary } from "../../../../redis/replication.ts";
import type { RawReply, RedisStore } from "../../../../redis/store.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";
import type { Settings } from "../../../database/settings.ts";
import { NODE_INFO } from "../lua/open.ts";
import { proofOf, ticketWord } from "../lua/receipts.ts";
import { type Lane, Receipts } from "./receipts.ts";
import { repeat, unanswered } from "../repeat.ts";
import { writeRefusal } from "./write_refusal.ts";

/** Sends a script whose last argument is the ticket of lua/receipts.ts. */
export type SendWrite = (ticket: string) => Promise<RawReply>;

/** What the `durability` option asks of one database's writes. */
export class Durability {
  readonly receipts: Receipts;
  /** Why the server must not be written, as of the last look at it. */
  refusal?: KvStoreError;
  readonly #store: RedisStore;
  readonly #metaKey: string;
  readonly #settings: Settings;
  readonly #closed: AbortSignal;
  readonly #findPrimary?: () => Primary | undefined;
  #showsInfo = true;
  #checkingServer?: Promise<void>;

  constructor(store: RedisStore, metaKey: string, settings: Settings, closed: AbortSignal) {
    this.receipts = new Receipts(settings);
    this.#store = store;
    this.#metaKey = metaKey;
    this.#settings = settings;
    this.#closed = closed;
    if (settings.durability === "safe") this.#findPrimary = store.primaryFinder?.(metaKey);
  }

  /**
   * Whether writes wait for replicas. Not on Upstash, which replicates by itself and bills each
   * command.
   */
  get followsPrimary(): boolean {
    return this.#findPrimary !== undefined && !this.#store.isUpstash;
  }

  get primary(): Primary | undefined {
    return this.followsPrimary ? this.#findPrimary!() : undefined;
  }

  /** Finds out whether the server may be written, and sets `refusal`. */
  checkServer(): Promise<void> | undefined {
    if (this.#settings.durability === "none") return;
    return this.#checkingServer ??= this.#checkServer()
      .finally(() => this.#checkingServer = undefined);
  }

  /** Implements `Database.write`. Gives null if a key of the database is missing. */
  async write(send: SendWrite, isApplied: (result: string) => boolean): Promise<string | null> {
    // The server's settings may have been mended since.
    if (this.refusal) await this.checkServer();
    if (this.refusal) throw this.refusal;
    const { receipts } = this;
    const lane = receipts.takeLane();
    const attempt = async (isRepeat: boolean, deadline: number) => {
      while (true) {
        // ROLLED_BACK promises that the call changed nothing, so a retry must not throw it.
        if (!isRepeat) receipts.throwIfRolledBack();
        const { known } = receipts;
        const [sent, replicated] = this.send(send, lane);
        const reply = await sent as RawReply[] | null;
        if (reply === null) return null;
        const [writtenAt, result, info] = reply.map(text);
        if (writtenAt === "lost") {
          receipts.noteRollback(known, result);
          continue;
        }
        // Only deletes that found nothing to delete get here, on a server that is full.
        if (writtenAt === "") return result;
        const acknowledge = receipts.onReply(lane, Number(writtenAt), isRepeat);
        if (replicated) await replicated(info, deadline);
        if (isApplied(result)) acknowledge();
        return result;
      }
    };
    try {
      // A write is worth waiting for even when the store has closed.
      return await repeat(this.#store, attempt, outcomeUnknown);
    } finally {
      receipts.giveBack(lane);
    }
  }

  /** Sends a write, and gives its reply and the wait for replicas, if there is to be one. */
  send(send: SendWrite, lane?: Lane): [Promise<RawReply>, Confirm?] {
    const ticket = this.receipts.ticket(lane, this.followsPrimary && this.#showsInfo);
    const sent = send(ticketWord(ticket));
    if (!this.followsPrimary) return [sent];
    const { primary } = this;
    const confirm = primary?.expect(proofOf(this.#metaKey, ticket));
    return [sent, (info, deadline) => {
      if (confirm && primary === this.primary) return confirm(info, deadline).catch(unconfirmed);
      return unconfirmed(new Error("the connection to the primary changed"));
    }];
  }

  async #checkServer(): Promise<void> {
    const store = this.#store;
    const ask = () =>
      store.isCluster ? NODE_INFO.run(store, [this.#metaKey], []) : store.send(["INFO"]);
    const info = await repeat(store, ask, unanswered, this.#closed)
      .then(text, (error) => kindOf(error) === "unsupported" ? "" : Promise.reject(error));
    const { primary } = this;
    this.#showsInfo = info !== "";
    primary?.noteInfo(info);
    const name = JSON.stringify(this.#settings.name);
    this.refusal = await writeRefusal({ info, isUpstash: store.isUpstash, primary }, name);
  }
}

function outcomeUnknown(cause: Error): Error {
  const message = `A commit was sent, and may have been applied: ${cause.message}`;
  return new KvStoreError("OUTCOME_UNKNOWN", message, { cause });
}

/** As after a lost reply, the write is sent again, which finds out what the server now has. */
function unconfirmed(cause: Error): Promise<never> {
  const error = new Error(`A failover could lose the write: ${cause.message}`, { cause });
  return Promise.reject(classified(error, "outcome-unknown"));
}
