import type { RedisStore } from "../../../redis/store.ts";
import {
  type Backend,
  type Commit,
  type CommitOutcome,
  type Notes,
  rangeAfter,
} from "../../database/backend.ts";
import { closedError } from "../../database/errors.ts";
import {
  type ByteText,
  onlyKey,
  type ReadRange,
  type StoredEntry,
} from "../../database/codec/stored.ts";
import type { KeyIndex, Snapshot, SnapshotOptions, Traits } from "../../database/reader.ts";
import type { Settings } from "../../database/settings.ts";
import { CallOrder } from "./call_order.ts";
import { Database } from "./database.ts";
import type { Page } from "./durability/answer_when_safe.ts";
import { hashOf } from "./layout.ts";
import { notesIn } from "./notes.ts";
import { RedisQueue } from "./queue/redis_queue.ts";
import { keyIndexOf } from "./read/key_index.ts";
import { BatchReader } from "./read/reader.ts";
import { RedisSnapshot } from "./snapshot/snapshot.ts";
import { Notices } from "./watch/notices.ts";
import { commitPlainSums, isPlainSum } from "./write/plain_sums.ts";
import { Sweeper } from "./write/sweeper.ts";
import { Writer } from "./write/writer.ts";

/** A watched entry that is about to expire is asked about no more often than this. */
const SOONEST_EXPIRY_CHECK_MS = 50;
/** Each snapshot costs about 25 billed commands. */
const UPSTASH_POLL_MS = 15_000;

/** A Deno KV database on Valkey, a cluster or Upstash. */
export class RedisBackend implements Backend {
  readonly lostReplies = "settled";
  /** With as many mutations, that is the number of steps which one script call takes. */
  readonly mostChecks = 500;
  // As many of the largest values as fit in a reply of any server.
  readonly traits: Traits = { showsExpiry: true, isLocal: false, keysPerRead: 100 };
  readonly index: KeyIndex;
  readonly pollMs?: number;
  readonly database: Database;
  readonly queue: RedisQueue;
  readonly notes: Notes;
  readonly #reader: BatchReader;
  readonly #writer: Writer;
  readonly #notices: Notices;
  readonly #order = new CallOrder((moreFollows) => {
    this.#writer.flush();
    this.#reader.flush(moreFollows);
  });
  /** They take turns, or each would make all the others start over. */
  #plainSums: Promise<unknown> = Promise.resolve();

  /** Sends nothing. Use it once `database.open()` has resolved. */
  constructor(store: RedisStore, settings: Settings) {
    const database = this.database = new Database(store, settings);
    this.#reader = new BatchReader(database);
    this.#writer = new Writer(database, new Sweeper(database));
    this.#notices = new Notices(database);
    this.queue = new RedisQueue(database, this.#writer, this.#notices);
    this.notes = notesIn(database);
    this.index = keyIndexOf(database);
    if (store.isUpstash) this.pollMs = UPSTASH_POLL_MS;
  }

  read(ranges: ReadRange[], consistency?: Deno.KvConsistencyLevel): Promise<StoredEntry[][]> {
    return this.#read(ranges, consistency).then((pages) => {
      this.database.durability.receipts.throwIfRolledBack();
      if (pages.every((page) => !page.stoppedAt)) return pages.map((page) => page.entries);
      return Promise.all(pages.map((page, at) => this.#finish(page, ranges[at], consistency)));
    });
  }

  async readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    this.database.checkOpen();
    // Apart, since one snapshot of them all could pass the size of a reply.
    const pages = await Promise.all(ranges.map((range) => this.read([range])));
    return await this.database.clock.toOwn(pages.flat());
  }

  async snapshot(options?: SnapshotOptions): Promise<Snapshot> {
    this.database.checkOpen();
    const snapshot = new RedisSnapshot(this);
    await snapshot.open(options);
    return snapshot;
  }

  possibleRollbacks(): number | undefined {
    const { settings, store } = this.database;
    return settings.durability === "none" ? store.disconnects?.() : undefined;
  }

  commit(commit: Commit): Promise<CommitOutcome> {
    if (this.database.closed.aborted) return Promise.reject(closedError());
    this.#order.beforeCommit(commit.mutations);
    if (!commit.mutations.some(isPlainSum)) return this.#writer.commit(commit);
    // The caller may reuse its bytes while this waits.
    const copy = structuredClone(commit);
    const outcome = this.#plainSums.then(() => commitPlainSums(this.#reader, this.#writer, copy));
    this.#plainSums = this.database.track(outcome);
    return outcome;
  }

  async *watch(
    keys: ByteText[],
    cancelled: AbortSignal,
  ): AsyncGenerator<(StoredEntry | undefined)[], void> {
    await using alarm = this.#notices.forKeys(keys.map(hashOf));
    const hasEnded = () => cancelled.aborted || this.database.closed.aborted;
    let lastStamps: string | undefined;
    while (!hasEnded()) {
      const pages = await this.database.despiteOutage(this.#read(keys.map(onlyKey)));
      if (hasEnded()) return;
      const entries = pages?.map((page) => page.entries[0]);
      const stamps = entries?.map((entry) => entry?.versionstamp).join();
      if (entries && stamps !== lastStamps) {
        lastStamps = stamps;
        yield entries;
      }
      const waitMs = entries
        ? untilFirstExpiry(entries, this.#reader.serverTime)
        : this.#notices.pollMs;
      if (await alarm.wait(waitMs, cancelled) === "named") lastStamps = undefined;
    }
  }

  close(): Promise<void> {
    return this.database.close();
  }

  /** A script stops short rather than hold up the server, or pass the size of a reply. */
  async #finish(page: Page, range: ReadRange, consistency?: Deno.KvConsistencyLevel) {
    const { entries, stoppedAt } = page;
    if (!stoppedAt) return entries;
    const rest = rangeAfter(range, stoppedAt, range.limit - entries.length);
    return entries.concat(...await this.read([rest], consistency));
  }

  /** A watch goes on after a rollback, and leaves it to a call to report that. */
  #read(ranges: ReadRange[], consistency?: Deno.KvConsistencyLevel): Promise<Page[]> {
    this.#order.beforeRead(ranges);
    return this.#reader.read(ranges, consistency);
  }
}

function untilFirstExpiry(entries: (StoredEntry | undefined)[], now: number): number {
  const first = Math.min(...entries.map((entry) => entry?.expiresAt ?? Infinity));
  return Math.max(SOONEST_EXPIRY_CHECK_MS, first - now + 1);
}
