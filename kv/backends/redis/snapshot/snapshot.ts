import { chunk } from "../../../../core/chunk.ts";
import { type FailureKind, kindOf } from "../../../../core/failure.ts";
import { startInterval, stopTimer, type Timer, unrefTimer } from "../../../../core/timers.ts";
import { text } from "../../../../redis/bytes.ts";
import type { Script } from "../../../../redis/script.ts";
import type { RawReply } from "../../../../redis/store.ts";
import { type Backend, pagesOf, rangeAfter } from "../../../database/backend.ts";
import {
  type ByteText,
  isOneKey,
  type KeyRange,
  type ReadRange,
  type StoredEntry,
} from "../../../database/codec/stored.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";
import { MAX_READ_ENTRIES, MAX_READ_RANGES } from "../../../database/limits.ts";
import type { Origin, Snapshot, SnapshotOptions, Traits } from "../../../database/reader.ts";
import type { Database } from "../database.ts";
import { fromRecord, MARK, splitReply, STAMP_LENGTH } from "../layout.ts";
import { rangeWords } from "../read/read_script.ts";
import { timing } from "../timing.ts";
import { QueueSnapshot } from "./queue_snapshot.ts";
import * as lua from "../lua/snapshot.ts";

/** How long the snapshot of a reader that was killed stays on the server. */
const LEASE_MS = 30_000;
/**
 * Entries that expire this soon are no part of the fingerprint. Only on Upstash can a delete leave
 * the version as it was, so elsewhere a read of any length outlasts their expiry.
 */
const HORIZON_MS = { upstash: 600_000, valkey: 1e15 };
const ALL: KeyRange = { start: "", end: "\xff" };
const REPLY_BYTES = 500_000;
const MAY_NOT_WRITE: FailureKind[] = [
  "full",
  "too-large",
  "writes-stopped",
  "unsupported",
  "refused",
];

type MaybeEntry = StoredEntry | undefined;

/** A database, and the reads of its present entries. */
export type LiveDatabase = Pick<Backend, "read" | "traits"> & {
  database: Database;
  queue: { ids(): AsyncIterable<string[]> };
};

/**
 * One state of a database on a server. A record that is no newer than the snapshot is read from the
 * live data, and only newer or missing ones from the saved records. An entry that expires meanwhile
 * is gone.
 */
export class RedisSnapshot implements Snapshot {
  readonly traits: Traits;
  origin?: Origin;
  messages?: QueueSnapshot;
  /** Set if the server saves records for it. */
  changedKeys?: () => AsyncIterable<ByteText[]>;
  readonly #backend: LiveDatabase;
  #id = "";
  /** The horizon and the fingerprint. See lua/snapshot.ts. */
  #state: string[] = [];
  /** Versionstamps from this one on are newer than the snapshot. */
  #firstNewer = "";
  #renewer?: Timer;
  #closed?: Promise<void>;

  /** Sends nothing. Use it once `open` has resolved. */
  constructor(backend: LiveDatabase) {
    this.#backend = backend;
    this.traits = backend.traits;
  }

  /** Where it may not write, the snapshot is right only while nothing changes. */
  async open({ queueSince, isFollowed }: SnapshotOptions = {}): Promise<void> {
    const { database, queue } = this.#backend;
    const previous = queueSince?.messages as QueueSnapshot | undefined;
    const wanted = queueSince === undefined ? "" : previous?.id ?? "all";
    const horizon = HORIZON_MS[database.store.isUpstash ? "upstash" : "valkey"];
    const open = (script: Script) =>
      database.readSafe(() => {
        // Each try has a new id. A snapshot that was opened by a try whose reply was lost expires.
        this.#id = crypto.randomUUID().replaceAll("-", "");
        return this.#send(
          script,
          [`${LEASE_MS}`, `${horizon}`, wanted, `${timing.lease}`, isFollowed ? "followed" : ""],
          previous?.id,
        );
      }, { inLog: true });
    let reply: RawReply;
    try {
      reply = await open(lua.OPEN_SNAPSHOT);
      this.#renewer = startInterval(() => this.#tryTo(lua.RENEW_SNAPSHOT), LEASE_MS / 4);
      unrefTimer(this.#renewer);
      this.changedKeys = () => pagesOf(ALL, MAX_READ_ENTRIES, (range) => this.#changedIn(range));
      database.closed.addEventListener("abort", this.#close);
      if (database.closed.aborted) await this.#close();
    } catch (error) {
      if (!MAY_NOT_WRITE.includes(kindOf(error))) throw error;
      reply = await open(lua.FINGERPRINT);
    }
    const [horizonAt, fingerprint, id, followedAt, ...opened] = (reply as RawReply[]).map(text);
    const version = parseInt(fingerprint);
    this.#state = [horizonAt, fingerprint];
    this.#firstNewer = `${version + 1}`.padStart(16, "0");
    this.origin = {
      id: id || undefined,
      versionstamp: lastStampOf(version),
      ...isFollowed && this.changedKeys && { followedAt: lastStampOf(followedAt) },
    };
    if (!wanted) return;
    const ask = this.#ask.bind(this);
    this.messages = new QueueSnapshot(this.#id, ask, opened, previous, () => queue.ids());
  }

  async readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    const { database } = this.#backend;
    database.checkOpen();
    const reading = ranges.every(isOneKey)
      ? this.#get(ranges)
      : Promise.all(ranges.map((range) => this.#list(range)));
    return await database.clock.toOwn(await reading);
  }

  async verify(): Promise<void> {
    await this.#ask(lua.VERIFY_SNAPSHOT, []);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#close();
  }

  readonly #close = (): Promise<void> => {
    if (!this.changedKeys) return Promise.resolve();
    stopTimer(this.#renewer);
    this.#backend.database.closed.removeEventListener("abort", this.#close);
    return this.#closed ??= this.#tryTo(lua.CLOSE_SNAPSHOT);
  };

  /** A failure shows at the next read if it matters, and the lease ends by itself. */
  async #tryTo(script: Script): Promise<void> {
    await this.#backend.database.run(() => this.#send(script, [`${LEASE_MS}`])).catch(() => {});
  }

  async #get(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    const reads = chunk(ranges, MAX_READ_RANGES).map((part) => this.#backend.read(part));
    const live = (await Promise.all(reads)).flat().map(([entry]) => entry);
    const entries = await this.#asItWas(ranges.map(({ start }) => start), live);
    return entries.map((entry) => entry ? [entry] : []);
  }

  async #list(range: ReadRange): Promise<StoredEntry[]> {
    const entries: StoredEntry[] = [];
    for (let rest = range, passed = 0;;) {
      const [live] = await this.#backend.read([rest]);
      // Asked for afterwards, so that they include each key that was deleted before that read.
      const changed = await this.#changedIn(rest);
      if (changed.length === 0 && live.every(this.#isOld)) {
        return entries.concat(live).slice(0, range.limit);
      }
      // Both lists are complete up to the limit.
      const byKey = new Map(live.map((entry) => [entry.key, entry]));
      const all = [...new Set([...byKey.keys(), ...changed])].sort();
      const keys = (range.reverse ? all.reverse() : all).slice(0, rest.limit);
      const found = await this.#asItWas(keys, keys.map((key) => byKey.get(key)));
      const present = found.filter((entry) => entry !== undefined);
      if (entries.push(...present) >= range.limit || keys.length < rest.limit) {
        return entries.slice(0, range.limit);
      }
      // Where keys are new, more are likely to be.
      passed += keys.length - present.length;
      const limit = Math.min(MAX_READ_ENTRIES, range.limit - entries.length + passed);
      rest = rangeAfter(range, keys.at(-1)!, limit);
    }
  }

  readonly #isOld = (entry: MaybeEntry): boolean =>
    entry !== undefined && entry.versionstamp < this.#firstNewer;

  /** Replaces each of the live `entries` that is missing, or newer than the snapshot. */
  async #asItWas(keys: ByteText[], entries: MaybeEntry[]): Promise<MaybeEntry[]> {
    const unsure = keys.keys().filter((at) => !this.#isOld(entries[at])).toArray();
    while (unsure.length > 0) {
      const words = [`${REPLY_BYTES}`, ...unsure.map((at) => keys[at])];
      const records = splitReply((await this.#ask(lua.SNAPSHOT_RECORDS, words))[0] as Uint8Array);
      unsure.splice(0, records.length).forEach((at, index) => {
        entries[at] = records[index].length > 0 ? fromRecord(keys[at], records[index]) : undefined;
      });
    }
    return entries;
  }

  async #changedIn(range: ReadRange): Promise<ByteText[]> {
    const keys = text((await this.#ask(lua.CHANGED_KEYS, rangeWords(range)))[0]);
    return keys ? keys.split(MARK) : [];
  }

  async #ask(script: Script, words: string[]): Promise<RawReply[]> {
    const reply = await this.#backend.database.run(() =>
      this.#send(script, [...this.#state, ...words])
    );
    if (Array.isArray(reply)) return reply;
    const why = text(reply) === "1"
      ? "a program on kvkit 0.2 wrote to it. Upgrade or stop that program"
      : text(reply) === "2"
      ? "a program on kvkit 0.3 changed its queue. Try again, or upgrade that program"
      : this.changedKeys
      ? "the server lost the snapshot: it was full, failed over, or did not hear from this reader " +
        `for ${LEASE_MS / 1000} s, or a program on kvkit 0.2 wrote to it. Try again`
      : "no snapshot could be kept, because the server is full or this user may not write. " +
        "Try again while nothing writes, or as a user who may write";
    throw new KvStoreError(
      "SNAPSHOT_LOST",
      `The database changed while it was being read, and ${why}.`,
    );
  }

  #send(script: Script, words: string[], otherId?: string): Promise<RawReply> {
    const { store, layout } = this.#backend.database;
    const keys = script === lua.SNAPSHOT_RECORDS ? layout.allKeys : layout.fixedKeys;
    const ids = otherId ? [this.#id, otherId] : [this.#id];
    return script.run(store, [...keys, ...layout.snapshotKeys(ids)], [this.#id, ...words]);
  }
}

/** The highest versionstamp that a commit of this version can have. */
function lastStampOf(version: number | string): string {
  return `${version}ffff`.padStart(STAMP_LENGTH, "0");
}
