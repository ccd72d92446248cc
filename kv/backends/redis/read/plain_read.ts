// Valkey's Lua copies and hashes every string that it sees, so large records are read by plain
// commands. Those are not atomic. But a record whose versionstamp is no later than the version read
// before them has not changed meanwhile, so such records are one snapshot all the same.
import { text } from "../../../../redis/bytes.ts";
import type { RawCommand, RawReply } from "../../../../redis/store.ts";
import type { ByteText, ReadRange, StoredEntry } from "../../../database/codec/stored.ts";
import type { Database } from "../database.ts";
import type { Page, Read } from "../durability/answer_when_safe.ts";
import { decodeRecord, fromRecord, hashOf, SHARDS } from "../layout.ts";
import { CONFIRM } from "../lua/read.ts";
import { areEventual, rangeWords, runRead, wantDeletes } from "./read_script.ts";

/** What one round of plain commands found. */
export class PlainRead {
  /** The server's time just afterwards. */
  now = 0;
  /** The keys that each range had. */
  listed: ByteText[][] = [];
  /** The database's latest deletes, if they were asked for. */
  deletes?: string;
  readonly #records = new Map<ByteText, Uint8Array>();
  /** NaN if it was not read before the records. */
  #versionBefore = NaN;
  #versionAfter = 0;

  /** Reads the records of `keys` for `reads`, and the keys of `ranges`. */
  static async send(
    database: Database,
    reads: Read[],
    keys: ByteText[],
    ranges: ReadRange[] = [],
  ): Promise<PlainRead> {
    const [isEventual, wantsDeletes] = [areEventual(reads), wantDeletes(reads)];
    // A read of one key is a snapshot by itself.
    const asSnapshot = ranges.length > 0 || keys.length > reads.length;
    const { store, layout: { fixedKeys: [meta, index], shardKeys } } = database;
    const groups = Map.groupBy(new Set(keys), (key) => shardKeys[hashOf(key) % SHARDS]);
    const commands: RawCommand[] = asSnapshot ? [["HGET", meta, "version"]] : [];
    for (const range of ranges) {
      const [from, to, limit, reverse] = rangeWords(range);
      const order = reverse ? ["REV"] : [];
      commands.push(["ZRANGE", index, from, to, "BYLEX", ...order, "LIMIT", "0", limit]);
    }
    for (const [shard, fields] of groups) commands.push(["HMGET", shard, ...fields]);
    const declared = [meta, ...ranges.length > 0 ? [index] : [], ...groups.keys()];

    let isInOrder = true;
    const replies = await database.read(async () => {
      let answered = 0;
      isInOrder = true;
      // A cluster that redirects only some of the commands runs them out of order.
      const noteTurn = (reply: RawReply, place: number) => {
        if (answered++ !== place) isInOrder = false;
        return reply;
      };
      const replies = await Promise.all([
        ...commands.map((command, place) =>
          store.send(command).then((reply) => noteTurn(reply, place))
        ),
        runRead(store, CONFIRM, declared, wantsDeletes ? ["deletes"] : [], isEventual)
          .then((reply) => noteTurn(reply, commands.length)),
      ]);
      return replies.at(-1) === null ? null : replies;
    }) as RawReply[];

    const [read, confirmed] = [new PlainRead(), replies.pop() as RawReply[]];
    [read.now, read.#versionAfter] = confirmed.map(toNumber);
    const versionBefore = asSnapshot ? toNumber(replies.shift()!) : NaN;
    if (isInOrder) read.#versionBefore = versionBefore;
    read.listed = (replies.splice(0, ranges.length) as RawReply[][]).map((keys) => keys.map(text));
    if (wantsDeletes) read.deletes = text(confirmed[2]);
    for (const fields of groups.values()) {
      (replies.shift() as (Uint8Array | null)[]).forEach((record, place) => {
        if (record) read.#records.set(fields[place], decodeRecord(record));
      });
    }
    return read;
  }

  get bytes(): number {
    return this.#records.values().reduce((sum, { length }) => sum + length, 0);
  }

  /** A page for each key, or undefined if they may not form one snapshot. */
  gets(ranges: ReadRange[]): Page[] | undefined {
    const entries = ranges.map(({ start }) => this.#entry(start));
    const isOneMoment = ranges.length === 1 || this.#versionBefore === this.#versionAfter ||
      entries.every((entry) => this.#isUnchanged(entry));
    if (!isOneMoment) return;
    return entries.map((entry) => ({ entries: entry && this.#isLive(entry) ? [entry] : [] }));
  }

  /**
   * A page for each range that was sent, or undefined if they may be incomplete or not form one
   * snapshot.
   */
  pages(ranges: ReadRange[]): Page[] | undefined {
    // The keys of two ranges were listed at two moments.
    if (ranges.length > 1 && this.#versionBefore !== this.#versionAfter) return;
    const pages: Page[] = [];
    for (const [place, keys] of this.listed.entries()) {
      const found = keys.map((key) => this.#entry(key));
      if (!found.every((entry) => this.#isUnchanged(entry))) return;
      const entries = found.filter((entry) => this.#isLive(entry));
      // The entries that belong in the place of expired ones were not read.
      if (entries.length < keys.length && keys.length === ranges[place].limit) return;
      pages.push({ entries });
    }
    return pages;
  }

  #entry(key: ByteText): StoredEntry | undefined {
    const record = this.#records.get(key);
    return record && fromRecord(key, record);
  }

  #isUnchanged(entry: StoredEntry | undefined): entry is StoredEntry {
    // A versionstamp is its version and four random digits.
    return entry !== undefined && Number(entry.versionstamp.slice(0, -4)) <= this.#versionBefore;
  }

  #isLive({ expiresAt = Infinity }: StoredEntry): boolean {
    return expiresAt > this.now;
  }
}

/** A database that was never written has no version. */
function toNumber(reply: RawReply): number {
  return reply === null ? 0 : Number(text(reply));
}
