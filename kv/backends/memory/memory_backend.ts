import { calculate } from "../../database/arithmetic.ts";
import type { Backend, Commit, CommitOutcome } from "../../database/backend.ts";
import { closedError } from "../../database/errors.ts";
import {
  type ByteText,
  Encoding,
  type ReadRange,
  type StoredEntry,
} from "../../database/codec/stored.ts";
import { asSnapshot, type Snapshot, type Traits } from "../../database/reader.ts";
import type { Clock } from "./clock.ts";
import { MemoryQueue } from "./memory_queue.ts";
import { SortedMap } from "./sorted_map.ts";

/** The data behind `memoryKv` and `startRemoteKv`. */
export class MemoryBackend implements Backend {
  readonly traits: Traits = { showsExpiry: true, isLocal: true, keysPerRead: 100 };
  readonly lostReplies = "settled";
  readonly read: Backend["read"] = this.readBulk;
  readonly queue: MemoryQueue;
  readonly #clock: Clock;
  readonly #entries = new SortedMap<StoredEntry>();
  readonly #watches = new Set<{ keys: ByteText[]; wasWritten: boolean }>();
  /** From the real time, so that two stores do not give out the same versionstamps. */
  #version = Date.now() * 1000;
  #closed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.queue = new MemoryQueue(clock, ({ payload, keysIfUndelivered }) => {
      const value = { encoding: Encoding.v8, data: payload };
      const mutations = keysIfUndelivered.map((key) => ({ type: "set" as const, key, value }));
      this.#commit({ checks: [], mutations, enqueues: [] });
    });
  }

  readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    return this.#read(this.#entries, ranges, this.#clock.now);
  }

  snapshot(): Promise<Snapshot> {
    const [entries, now] = [this.#entries.clone(), this.#clock.now];
    const readBulk = (ranges: ReadRange[]) => this.#read(entries, ranges, now);
    return Promise.resolve(asSnapshot({ traits: this.traits, readBulk }));
  }

  commit(commit: Commit): Promise<CommitOutcome> {
    if (this.#closed) return Promise.reject(closedError());
    return new Promise((resolve) => resolve(this.#commit(commit)));
  }

  async *watch(
    keys: ByteText[],
    signal: AbortSignal,
  ): AsyncGenerator<(StoredEntry | undefined)[], void> {
    const watch = { keys, wasWritten: true };
    this.#watches.add(watch);
    try {
      let last: (StoredEntry | undefined)[] = [];
      while (!signal.aborted && !this.#closed) {
        const entries = keys.map((key) => this.#get(key));
        if (watch.wasWritten || entries.some((entry, index) => entry !== last[index])) {
          watch.wasWritten = false;
          yield last = entries;
        } else {
          const firstExpiry = Math.min(...entries.map((entry) => entry?.expiresAt ?? Infinity));
          await this.#clock.wait(signal, firstExpiry);
        }
      }
    } finally {
      this.#watches.delete(watch);
    }
  }

  close(): Promise<void> {
    this.#closed = true;
    this.#clock.wakeAll();
    return Promise.resolve();
  }

  #read(
    entries: SortedMap<StoredEntry>,
    ranges: ReadRange[],
    now: number,
  ): Promise<StoredEntry[][]> {
    if (this.#closed) return Promise.reject(closedError());
    // Callers compare an expiry with the real time.
    const { lead } = this.#clock;
    const shifted = (entry: StoredEntry) =>
      entry.expiresAt === undefined ? entry : { ...entry, expiresAt: entry.expiresAt - lead };
    return Promise.resolve(
      ranges.map((range) => entries.range(range, (entry) => isLive(entry, now)).map(shifted)),
    );
  }

  #get(key: ByteText): StoredEntry | undefined {
    const entry = this.#entries.get(key);
    return entry && isLive(entry, this.#clock.now) ? entry : undefined;
  }

  #commit({ checks, mutations, enqueues }: Commit): CommitOutcome {
    const failed = checks.flatMap(({ key, versionstamp }, index) =>
      (this.#get(key)?.versionstamp ?? null) === versionstamp ? [] : [index]
    );
    if (failed.length > 0) return failed;

    const versionstamp = `${(++this.#version).toString(16).padStart(16, "0")}0000`;
    // Nothing is written until all arithmetic has succeeded.
    const written = new Map<ByteText, StoredEntry | undefined>();
    for (const mutation of mutations) {
      const { type } = mutation;
      const key = type === "set-stamped" ? `${mutation.key}\x02${versionstamp}\0` : mutation.key;
      if (type === "delete") written.set(key, undefined);
      else if (type === "set" || type === "set-stamped") {
        const { value: { data, encoding }, expireIn } = mutation;
        const expiresAt = expireIn === undefined ? undefined : this.#clock.now + expireIn;
        written.set(key, { key, data: new Uint8Array(data), encoding, versionstamp, expiresAt });
      } else {
        const old = written.has(key) ? written.get(key) : this.#get(key);
        const { data, encoding } = calculate(type, old, mutation.value);
        written.set(key, { key, data: new Uint8Array(data), encoding, versionstamp });
      }
    }
    for (const [key, entry] of written) {
      if (entry) this.#entries.set(entry);
      else this.#entries.delete(key);
    }
    for (const enqueue of enqueues) this.queue.add(enqueue);
    for (const watch of this.#watches) {
      watch.wasWritten ||= watch.keys.some((key) => written.has(key));
    }
    this.#clock.wakeAll();
    return versionstamp;
  }
}

function isLive({ expiresAt = Infinity }: StoredEntry, now: number): boolean {
  return expiresAt > now;
}
