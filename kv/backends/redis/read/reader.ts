import type { Page } from "../../../database/backend.ts";
import { isOneKey, type ReadRange } from "../../../database/codec/stored.ts";
import type { Database } from "../database.ts";
import type { ReadGuard } from "../durability/durability.ts";
import { lastChange } from "../durability/last_change.ts";
import { GetReader } from "./get_reader.ts";
import { readPages } from "./read_pages.ts";
import type { Batch, Read } from "./read_script.ts";

/** What the reads of one tick may ask of Upstash, whose replies are base64 and capped at 10 MB. */
const UPSTASH_REPLY_BYTES = 5_000_000;

/**
 * Gathers the reads of one tick, and sends the gets together and each list page by itself. It hands
 * out what a strong read found only once no failover can undo that.
 */
export class BatchReader {
  readonly #database: Database;
  readonly #gets: GetReader;
  #gathered: Read[] = [];

  constructor(database: Database) {
    this.#database = database;
    this.#gets = new GetReader(database, this.#gather);
  }

  /** The time on the server, which is known once a get has met an entry that expires. */
  get serverTime(): number {
    return this.#gets.serverTime;
  }

  read(ranges: ReadRange[], consistency?: Deno.KvConsistencyLevel): Promise<Page[]> {
    if (ranges.length === 0) return Promise.resolve([]);
    const isEventual = consistency === "eventual";
    return new Promise((resolve, reject) => this.#gather({ ranges, isEventual, resolve, reject }));
  }

  /** With `keepsOrder`, the reads run before anything that is sent after them. */
  flush(keepsOrder = false): void {
    const reads = this.#gathered;
    if (reads.length === 0) return;
    this.#gathered = [];
    const [gets, lists]: Read[][] = [[], []];
    for (const read of reads) (read.ranges.every(isOneKey) ? gets : lists).push(read);
    const database = this.#database;
    const runs = this.#gets.cut(gets, keepsOrder);
    const guard = reads.every((read) => read.isEventual) ? undefined : database.beginRead();
    const batch: Batch = {
      keepsOrder,
      upstashRoom: Math.ceil(UPSTASH_REPLY_BYTES / (runs.length + lists.length)),
      wantsDeletes: guard?.wantsDeletes ?? false,
      answer: (read, pages, deletes) =>
        guard && !read.isEventual ? this.#answer(read, pages, deletes, guard) : read.resolve(pages),
    };
    for (const run of runs) this.#gets.send(run, batch);
    readPages(database, lists, batch);
  }

  readonly #gather = (read: Read): void => {
    if (this.#gathered.push(read) === 1) Promise.resolve().then(() => this.flush());
  };

  #answer(read: Read, pages: Page[], deletes: string | undefined, guard: ReadGuard): void {
    const version = guard.wantsDeletes ? lastChange(read.ranges, pages, deletes) : Infinity;
    const safe = guard.wait(version, read.deadline);
    if (!safe) return read.resolve(pages);
    const found = safe.then(() => pages);
    const again = (deadline: number) =>
      new Promise<Page[]>((resolve, reject) =>
        this.#gather({ ...read, deadline, resolve, reject })
      );
    // If the primary changes during the wait, the read starts over. One with a deadline already has.
    const answer = read.deadline
      ? found
      : this.#database.repeat((isRepeat, deadline) => isRepeat ? again(deadline) : found);
    this.#database.track(answer.then(read.resolve, read.reject));
  }
}
