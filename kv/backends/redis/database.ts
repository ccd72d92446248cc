import { kindOf } from "../../../core/failure.ts";
import { text } from "../../../redis/bytes.ts";
import type { RawReply, RedisStore } from "../../../redis/store.ts";
import { closedError } from "../../database/errors.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import type { Settings } from "../../database/settings.ts";
import { Durability, type SendWrite } from "./durability/durability.ts";
import { FORMAT, Layout } from "./layout.ts";
import { CREATE, INSPECT } from "./lua/open.ts";
import { CLOCK } from "./lua/read.ts";
import { ticketWord } from "./lua/receipts.ts";
import type { KnownState } from "./durability/receipts.ts";
import type { Survey } from "./queue/survey.ts";
import { type Attempt, repeat, unanswered } from "./repeat.ts";
import { RollbackCheck } from "./durability/rollback_check.ts";
import { ServerClock } from "./server_clock.ts";

/**
 * One database on a server. It checks that none of the database's keys is missing, and retries its
 * scripts after a lost reply or a failover.
 */
export class Database {
  readonly store: RedisStore;
  readonly layout: Layout;
  readonly settings: Settings;
  readonly durability: Durability;
  /** Told, whenever a reply says so, in how many milliseconds an entry may expire. */
  onNextExpiry: (ms: number) => void = () => {};
  /** Set on Upstash while telemetry is on. */
  survey?: Survey;
  readonly clock: ServerClock = new ServerClock(async () =>
    Number(text(await this.run(() => CLOCK.run(this.store, this.layout.fixedKeys, []))))
  );
  readonly #name: string;
  readonly #metaKey: string;
  readonly #closing = new AbortController();
  readonly #rollbackCheck: RollbackCheck;
  #reopening?: Promise<unknown>;
  #isOutageReported = false;
  #running = 0;
  #idle?: PromiseWithResolvers<void>;

  constructor(store: RedisStore, settings: Settings) {
    this.store = store;
    this.settings = settings;
    this.layout = new Layout(store.keyPrefix, settings.name);
    this.#name = JSON.stringify(settings.name);
    const metaKey = this.#metaKey = this.layout.fixedKeys[0];
    this.durability = new Durability(store, metaKey, settings, this.closed, this.track);
    this.#rollbackCheck = new RollbackCheck(
      () => this.durability.primary,
      () => this.track(this.#inspect([metaKey])),
      this.closed,
    );
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  checkOpen(): void {
    if (this.closed.aborted) throw closedError();
  }

  /** Makes the database if it is not there, unless `mustExist`. */
  async open(mustExist: boolean): Promise<void> {
    const { store, layout } = this;
    // Upstash loads each declared key from disk. Every script looks for the keys that it uses.
    const keys = store.isUpstash ? [this.#metaKey] : layout.allKeys;
    const [, found] = await Promise.all([
      this.durability.checkServer(),
      this.#inspect(keys).catch((error) => Promise.reject(explainUnsupported(error))),
      this.durability.start(),
    ]);
    this.noteNextExpiry(found ?? await this.#openMissing(mustExist));
  }

  /** Runs a script that is safe to repeat. */
  run(attempt: Attempt<RawReply>): Promise<RawReply> {
    return this.#onWholeDatabase(() => this.repeat(attempt));
  }

  /**
   * Runs a write once, and gives its result when no failover can lose it. A rollback is looked for
   * only among the writes whose result `isApplied` accepts.
   */
  async write(
    send: SendWrite,
    isApplied: (result: string) => boolean = () => true,
  ): Promise<string> {
    const result = await this.#onWholeDatabase(() => this.durability.write(send, isApplied));
    if (this.durability.followsPrimary) this.#rollbackCheck.afterWrite();
    return result;
  }

  /** Like `run` for a read of entries, and also checks for a rollback if a check is due. */
  read(attempt: Attempt<RawReply>): Promise<RawReply> {
    const read = this.run(attempt);
    return this.durability.followsPrimary ? this.#rollbackCheck.beside(read) : read;
  }

  /** Like `run` for a read, and gives the reply once all that the server had committed is safe. */
  readSafe(attempt: Attempt<RawReply>, { inLog = false } = {}): Promise<RawReply> {
    return this.run(async (isRepeat, deadline) => {
      const guard = this.durability.beginRead();
      const reply = await attempt(isRepeat, deadline);
      if (reply !== null) await guard?.wait(inLog ? undefined : Infinity, deadline);
      return reply;
    });
  }

  /** Tries again while a reply is lost or the primary moves. */
  repeat<Reply>(attempt: Attempt<Reply>): Promise<Reply> {
    return repeat(this.store, attempt, unanswered, this.closed);
  }

  /** Keeps `close` waiting for work that is no script. */
  readonly track = (work: Promise<unknown>): Promise<void> => {
    this.#running++;
    return work.then(this.#noteEnd, this.#noteEnd);
  };

  /**
   * For watches and listeners, which survive an outage. Gives undefined if `read` failed in one.
   * `onError` hears of each outage once.
   */
  async despiteOutage<Result>(read: Promise<Result>): Promise<Result | undefined> {
    try {
      const result = await read;
      this.#isOutageReported = false;
      return result;
    } catch (error) {
      if (this.closed.aborted) return;
      const isDenied = kindOf(error) === "refused" || kindOf(error) === "unsupported";
      if (error instanceof KvStoreError || isDenied || this.store.isClosed?.()) throw error;
      if (!this.#isOutageReported) this.settings.onError(error);
      this.#isOutageReported = true;
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    // The calls of this tick are yet to be sent.
    await Promise.resolve();
    if (this.#running > 0) await (this.#idle ??= Promise.withResolvers()).promise;
  }

  noteNextExpiry(reply: string): void {
    if (reply !== "") this.onNextExpiry(Number(reply));
  }

  readonly #noteEnd = (): void => {
    if (--this.#running === 0) this.#idle?.resolve();
  };

  /** A script replies nil when a key of the database is missing. */
  async #onWholeDatabase<Reply>(send: () => Promise<Reply | null>): Promise<Reply> {
    this.#running++;
    try {
      const reply = await send();
      if (reply !== null) return reply;
      await (this.#reopening ??= this.#reopen().finally(() => this.#reopening = undefined));
      return await send() ?? Promise.reject(this.#damaged("its index names data that is gone"));
    } finally {
      this.#noteEnd();
    }
  }

  /** For a database whose META is missing. Gives what `#inspect` does. */
  async #openMissing(mustExist: boolean): Promise<string> {
    const { refusal } = this.durability;
    let denial: unknown;
    if (!mustExist && !refusal) {
      try {
        return await this.#create();
      } catch (error) {
        if (kindOf(error) !== "unsupported") throw error;
        denial = error;
      }
    }
    const found = await this.#inspect(this.layout.allKeys);
    if (found !== undefined) return found;
    if (!mustExist && refusal) throw refusal;
    const missing = `The server has no KV database ${this.#name}`;
    if (!denial) throw new Deno.errors.NotFound(missing);
    throw new Deno.errors.NotFound(`${missing}, and this user may not make it`, { cause: denial });
  }

  async #reopen(): Promise<void> {
    if (await this.#inspect(this.layout.allKeys) !== undefined) return;
    if (this.settings.durability === "none") return void await this.#create();
    await this.durability.checkServer();
    const { refusal } = this.durability;
    if (refusal?.code === "EVICTING_SERVER") throw refusal;
    throw new KvStoreError(
      "DATABASE_GONE",
      `The KV database ${this.#name} is gone from the server: it was dropped, flushed, evicted or ` +
        "lost in a restart. Restore a backup, or open it again to start with an empty one.",
    );
  }

  /**
   * Gives the same as `#inspect`. It waits for the replicas, so that a failover cannot lose the new
   * database.
   */
  #create(): Promise<string> {
    const { store, layout } = this;
    return this.repeat(async (_, deadline) => {
      const guard = this.durability.beginWrite();
      const words = [crypto.randomUUID(), ticketWord(this.durability.receipts.ticket())];
      const report = (await CREATE.run(store, layout.allKeys, words) as RawReply[]).map(text);
      await guard?.wait("", deadline);
      return this.#readReport(report, layout.allKeys)!;
    });
  }

  /**
   * Gives the milliseconds until an entry may expire, or "", and undefined if none of `keys` exists.
   * It throws for a database that cannot be used, and notes a rollback.
   */
  #inspect(keys: string[]): Promise<string | undefined> {
    return this.repeat(async () => {
      const { receipts } = this.durability;
      const { known } = receipts;
      const ticket = ticketWord(receipts.ticket());
      const report = (await INSPECT.run(this.store, keys, [ticket]) as RawReply[]).map(text);
      return this.#readReport(report, keys, known);
    });
  }

  #readReport(report: string[], keys: string[], known?: KnownState): string | undefined {
    const [found, format, expiresIn, databaseId, lost] = report;
    if (Number(format) > FORMAT) {
      throw new KvStoreError(
        "NEWER_FORMAT",
        `The KV database ${this.#name} has format ${Number(format)}, and this kvkit knows ` +
          `format ${FORMAT}. Upgrade kvkit.`,
      );
    }
    if (found === "0") return undefined;
    const missing = keys.length - Number(found);
    if (missing > 0) throw this.#damaged(`${missing} of its ${keys.length} keys are gone`);
    if (Number(format) !== FORMAT) throw this.#damaged("the mark of its format is gone");
    if (lost && known) this.durability.receipts.noteRollback(known, databaseId);
    this.durability.receipts.adopt(databaseId);
    return expiresIn;
  }

  #damaged(how: string): KvStoreError {
    return new KvStoreError(
      "DAMAGED",
      `The KV database ${this.#name} is damaged: ${how}. Remove it with dropDatabase() or ` +
        "kvkit drop, and then restore a backup.",
    );
  }
}

function explainUnsupported(cause: Error): Error {
  if (kindOf(cause) !== "unsupported") return cause;
  return new KvStoreError(
    "UNSUPPORTED_SERVER",
    "Deno KV needs Valkey, Upstash, or Redis 7 or later, and a user who may run Lua scripts. " +
      `This server cannot run them: ${cause.message.slice(0, 200)}`,
    { cause },
  );
}
