import { classified, kindOf } from "../../../../core/failure.ts";
import { timeReplicaWait } from "../../../../core/telemetry/shared_request.ts";
import { countEvent } from "../../../../core/telemetry/tracer.ts";
import { text } from "../../../../redis/bytes.ts";
import { infoField } from "../../../../redis/replication.ts";
import type { Primary, RawReply, RedisStore } from "../../../../redis/store.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";
import type { Settings } from "../../../database/settings.ts";
import { ALONE, type Scope } from "../lua/in_sync.ts";
import { NODE_INFO } from "../lua/open.ts";
import { ticketWord } from "../lua/receipts.ts";
import { LONGEST_TRYING_MS, repeat, unanswered } from "../repeat.ts";
import { CLOCK } from "./clock.ts";
import { InSync } from "./in_sync.ts";
import { type Handle, RealServers } from "./real_servers.ts";
import { type Lane, Receipts } from "./receipts.ts";
import { writeRefusal } from "./write_refusal.ts";

/** Sends a script whose last argument is the ticket of lua/receipts.ts. */
export type SendWrite = (ticket: string) => Promise<RawReply>;

/** Made just before a write is sent. */
export interface WriteGuard {
  /** The scope of the status that the write's script should give, or "" for none. */
  scope: Scope | "";
  /** Resolves once no failover can undo the write. It rejects as after a lost reply. */
  wait(status: string, deadline: number): Promise<void> | undefined;
}

/** Made just before strong reads are sent. */
export interface ReadGuard {
  /** Whether it helps to know which commits a read depends on. */
  wantsDeletes: boolean;
  /**
   * Gives undefined if a read that depends on the commits up to `version` is neither stale nor in
   * danger, and otherwise waits for that. Without a version, every commit must also be in the log.
   */
  wait(version: number | undefined, deadline?: number): Promise<void> | undefined;
}

/** What the `durability` option asks of one database's writes and reads. */
export class Durability {
  readonly receipts: Receipts;
  /** Why the server must not be written, as of the last look at it. */
  refusal?: KvStoreError;
  readonly #store: RedisStore;
  readonly #metaKey: string;
  readonly #settings: Settings;
  readonly #closed: AbortSignal;
  readonly #findPrimary?: () => Primary | undefined;
  readonly #handle: Handle;
  #current?: { servers: RealServers; rule: InSync };
  #showsInfo = true;
  #checkingServer?: Promise<void>;

  constructor(
    store: RedisStore,
    metaKey: string,
    settings: Settings,
    closed: AbortSignal,
    track: Handle["track"],
  ) {
    this.receipts = new Receipts(settings);
    this.#store = store;
    this.#metaKey = metaKey;
    this.#settings = settings;
    this.#closed = closed;
    if (settings.durability === "safe") this.#findPrimary = store.primaryFinder?.(metaKey);
    const onGivenUp = (replicas: number) => countEvent("REPLICA_GIVEN_UP", settings, replicas);
    this.#handle = { metaKey, closed, primary: () => this.primary, track, onGivenUp, limits: {} };
    closed.addEventListener("abort", () => this.#current?.servers.publish());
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
        const guard = this.beginWrite(lane);
        const wants = guard && this.#showsInfo ? guard.scope || "role" : "";
        const reply = await send(ticketWord(receipts.ticket(lane, wants))) as RawReply[] | null;
        if (reply === null) return null;
        const [writtenAt, result, status] = reply.map(text);
        if (writtenAt === "lost") {
          receipts.noteRollback(known, result);
          continue;
        }
        // Only deletes that found nothing to delete get here, on a server that is full.
        if (writtenAt === "") return result;
        const acknowledge = receipts.onReply(lane, Number(writtenAt), isRepeat);
        await timeReplicaWait(guard?.wait(status, deadline));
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

  /** Puts the replicas on record, before any of them can go missing. It never rejects. */
  async start(): Promise<void> {
    if (!this.followsPrimary || await this.#store.lacksReplicas?.()) return;
    await this.#follow()?.rule.started.catch(() => {});
  }

  /**
   * Call it just before sending a write. With a lane, the wait for replicas starts along with the
   * write, which leaves a receipt there.
   */
  beginWrite(lane?: Lane): WriteGuard | undefined {
    if (!this.followsPrimary) return;
    const lacksReplicas = this.#store.lacksReplicas?.();
    if (!lacksReplicas) return this.#guardWrite(lane);
    return {
      scope: this.#showsInfo ? "voted" : "",
      wait: async (status, deadline) => {
        const isNot = (field: string) => !Number(infoField(status, field));
        if (await lacksReplicas && isNot("connected_slaves") && isNot("aof_pending_bio_fsync")) {
          return;
        }
        // The write's own status ties it to a history, so a guard may still be made now.
        await (status ? this.#guardWrite().wait(status, deadline) : leftPrimary());
      },
    };
  }

  #guardWrite(lane?: Lane): WriteGuard {
    const current = this.#follow();
    if (!current) return { scope: "", wait: leftPrimary };
    const { servers, rule } = current;
    const sending = rule.beginWrite(lane && `${lane.id} ${lane.writes}`);
    const confirm = async (status: string, deadline: number) =>
      await rule.confirmWrite(sending, deadline, servers.statusOf(status));
    return {
      scope: rule.expectsReplicas || !this.#showsInfo ? "" : servers.scope,
      wait: (status, deadline) => {
        if (status === ALONE || (!this.#showsInfo && !servers.hasVoters)) return;
        if (!servers.isCurrent) return leftPrimary();
        return (status ? confirm(status, deadline) : rule.confirmWrite(sending, deadline)).catch(
          unconfirmed,
        );
      },
    };
  }

  /** Call it just before sending strong reads. Undefined if they have nothing to wait for. */
  beginRead(): ReadGuard | undefined {
    const lacksReplicas = !this.followsPrimary || this.#store.lacksReplicas?.();
    if (lacksReplicas === true) return;
    if (lacksReplicas) {
      const wait = async () => await lacksReplicas ? undefined : await leftPrimary();
      return { wantsDeletes: false, wait };
    }
    const current = this.#follow();
    if (!current) return { wantsDeletes: false, wait: leftPrimary };
    const { servers, rule } = current;
    const sending = rule.beginRead();
    return {
      wantsDeletes: !rule.isAlone,
      wait: (version, deadline) => {
        if (!servers.isCurrent) return leftPrimary();
        if (version !== undefined && rule.allows(sending, version)) return;
        deadline ??= CLOCK.now() + LONGEST_TRYING_MS;
        return rule.confirmRead(sending, deadline, version, this.#closed).catch(unconfirmed);
      },
    };
  }

  /** The rule for the primary that the client is connected to now, if there is one. */
  #follow(): { servers: RealServers; rule: InSync } | undefined {
    const current = this.#current;
    if (current?.servers.isCurrent && !current.rule.isBroken) return current;
    current?.servers.publish();
    const { primary } = this;
    const servers = primary && new RealServers(primary, this.#handle);
    return this.#current = servers && { servers, rule: new InSync(servers, CLOCK) };
  }

  async #checkServer(): Promise<void> {
    const store = this.#store;
    const ask = () =>
      store.isCluster ? NODE_INFO.run(store, [this.#metaKey], []) : store.send(["INFO"]);
    const info = await repeat(store, ask, unanswered, this.#closed)
      .then(text, (error) => kindOf(error) === "unsupported" ? "" : Promise.reject(error));
    const { primary } = this;
    this.#showsInfo = info !== "";
    const name = JSON.stringify(this.#settings.name);
    this.refusal = await writeRefusal({ info, isUpstash: store.isUpstash, primary }, name);
  }
}

function outcomeUnknown(cause: Error): Error {
  const message = `A commit was sent, and may have been applied: ${cause.message}`;
  return new KvStoreError("OUTCOME_UNKNOWN", message, { cause });
}

/** As after a lost reply, the call is sent again, which finds out what the server now has. */
function unconfirmed(cause: Error): Promise<never> {
  const error = new Error(`A failover could undo it: ${cause.message}`, { cause });
  return Promise.reject(classified(error, "outcome-unknown"));
}

function leftPrimary(): Promise<never> {
  return unconfirmed(new Error("the connection to the primary changed"));
}
