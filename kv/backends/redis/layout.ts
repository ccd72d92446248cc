// Format 1 of a database on a server, which docs/internals/redis-layout.md describes.
import { isAscii } from "node:buffer";
import { toByteText } from "../../database/codec/byte_text.ts";
import {
  type ByteText,
  Encoding,
  type StoredEntry,
  type StoredValue,
} from "../../database/codec/stored.ts";
import { checkName } from "../../database/settings.ts";

export const FORMAT = 1;
/** Values are spread over this many hashes, since Upstash caps the size of each. */
export const SHARDS = 32;
/** The first character that is no byte. It parts the items of a reply, and keeps each key alive. */
export const MARK = "\u0100";
export const HASH_MODULUS = 1_048_573;
export const STAMP_LENGTH = 20;

const [DIGIT_ZERO, COLON] = [48, 58];
/** The first of MARK's two bytes in UTF-8. */
const MARK_LEAD = 0xc4;
const BLOCK_BYTES = 128;
/** A record's versionstamp and expiry, and what V8 puts before a string, fit in this. */
const HEAD_BYTES = 48;

/** The names of one database's keys. The hash tag keeps them in one slot of a cluster. */
export class Layout {
  readonly stem: string;
  /** The first five KEYS of every script but the one that gets. */
  readonly fixedKeys: string[];
  readonly shardKeys: string[];
  readonly allKeys: string[];
  readonly queueKey: string;
  readonly entriesChannel: string;
  readonly queueChannel: string;

  constructor(keyPrefix: string, name: string) {
    checkName(name);
    const stem = this.stem = `${keyPrefix}kvkit:{${encodeURIComponent(name)}}:`;
    this.fixedKeys = ["meta", "index", "expiry", "queue", "messages"].map((part) => stem + part);
    this.shardKeys = Array.from({ length: SHARDS }, (_, shard) => `${stem}values:${shard}`);
    this.allKeys = [...this.fixedKeys, ...this.shardKeys];
    this.queueKey = `${stem}queue`;
    this.entriesChannel = `${stem}changed`;
    this.queueChannel = `${stem}enqueued`;
  }

  /** The two keys of each snapshot. It must agree with `snapshotKeys` in lua/save_messages.ts. */
  snapshotKeys(ids: string[]): string[] {
    return ids.flatMap((id) =>
      ["changed", "records"].map((part) => `${this.stem}snapshot:${id}:${part}`)
    );
  }
}

/** The name of the database that a key belongs to, if any. `key` is without the client's prefix. */
export function databaseOfKey(key: string): string | undefined {
  try {
    const name = decodeURIComponent(/^kvkit:\{([^}]*)\}:/.exec(key)?.[1] ?? "");
    return key.startsWith(new Layout("", name).stem) ? name : undefined;
  } catch {
    return undefined;
  }
}

/** The KEYS of one script call, to which a shard is added when a key needs it. */
export class DeclaredKeys {
  readonly keys: string[];
  readonly #layout: Layout;
  readonly #places: string[] = [];

  constructor(layout: Layout, first: string[]) {
    this.#layout = layout;
    this.keys = [...first];
  }

  /** Declares every shard, in order, as Lua's `shardOf` needs them. */
  addAll(): void {
    for (let shard = 0; shard < SHARDS; shard++) this.placeOf(shard);
  }

  /** The index in KEYS of the shard for a key's hash. */
  placeOf(hash: number): string {
    const shard = hash % SHARDS;
    return this.#places[shard] ??= String(this.keys.push(this.#layout.shardKeys[shard]));
  }
}

/** The twin of Lua's `shardOf`, which sees a key as UTF-8 and takes four bytes at a time. */
export function hashOf(key: ByteText): number {
  let hash = 0;
  let length = key.length;
  for (let index = 0; index < key.length; index++) {
    let byte = key.charCodeAt(index);
    if (byte >= 0x80) {
      hash = (hash * 257 + (0xc0 | byte >> 6)) % HASH_MODULUS;
      byte = 0x80 | byte & 0x3f;
      length++;
    }
    hash = (hash * 257 + byte) % HASH_MODULUS;
  }
  for (; length % 4 !== 0; length++) hash = hash * 257 % HASH_MODULUS;
  return hash;
}

/** A record's end: the encoding's digit, then the data. A KvU64 is in hex, for Lua to add to. */
export function toBody({ encoding, data }: StoredValue): string {
  if (encoding !== Encoding.u64) return encoding + toByteText(data);
  const value = new DataView(data.buffer, data.byteOffset).getBigUint64(0, true);
  return encoding + value.toString(16).padStart(16, "0");
}

/**
 * The items of a reply that a script joined by MARK, as the bytes that they stand for. It works in
 * place, since a page can be 64 MB and as a string would take twice that.
 */
export function splitReply({ buffer, byteOffset, length }: Uint8Array): Uint8Array[] {
  const bytes = new Uint8Array(buffer, byteOffset, length);
  const items: Uint8Array[] = [];
  let view: DataView | undefined;
  // Destructuring these would make the loop a third slower.
  let start = 0;
  let end = 0;
  let highBits = 0;
  for (let at = 0; at < length;) {
    const gap = at - end;
    for (const stop = Math.min(at + BLOCK_BYTES, length); at < stop; at++) {
      const byte = bytes[at];
      if (byte === MARK_LEAD) {
        items.push(bytes.subarray(start, start = end));
        at++;
        continue;
      }
      // C2 xx stands for xx, and C3 xx for xx + 64. A branch here halves the speed on random bytes.
      const isLead = byte + 64 >> 8;
      bytes[end] = byte + highBits;
      highBits = (byte & isLead) << 6;
      end += 1 - isLead;
    }
    if (at - end > gap || length - at < BLOCK_BYTES) continue;
    // A whole block of ASCII is likely the start of a long text, which moves in one piece.
    const run = asciiRun(view ??= new DataView(buffer, byteOffset, length), at);
    bytes.copyWithin(end, at, at + run);
    at += run;
    end += run;
  }
  items.push(bytes.subarray(start, end));
  return items;
}

/** The bytes that one record stands for, in place. Of a long text, only the head is moved. */
export function decodeRecord(record: Uint8Array): Uint8Array {
  const { buffer, byteOffset, length } = record;
  const isText = length > BLOCK_BYTES &&
    isAscii(new Uint8Array(buffer, byteOffset + HEAD_BYTES, length - HEAD_BYTES));
  if (!isText) return splitReply(record)[0];
  const [head] = splitReply(new Uint8Array(buffer, byteOffset, HEAD_BYTES));
  const saved = HEAD_BYTES - head.length;
  record.copyWithin(saved, 0, head.length);
  return new Uint8Array(buffer, byteOffset + saved, length - saved);
}

/** How many bytes from `start` are ASCII, counted in sixteens. */
function asciiRun(view: DataView, start: number): number {
  let at = start;
  for (const last = view.byteLength - 16; at <= last; at += 16) {
    const bits = view.getInt32(at, true) | view.getInt32(at + 4, true) |
      view.getInt32(at + 8, true) | view.getInt32(at + 12, true);
    if (bits & 0x80808080) break;
  }
  return at - start;
}

/** A record is the versionstamp, the time of expiry if there is one, a colon, and the body. */
export function fromRecord(key: ByteText, record: Uint8Array): StoredEntry {
  const colon = record.indexOf(COLON, STAMP_LENGTH);
  const head = toByteText(record.subarray(0, colon));
  const encoding = record[colon + 1] - DIGIT_ZERO;
  const data = record.subarray(colon + 2);
  return {
    key,
    versionstamp: head.slice(0, STAMP_LENGTH),
    expiresAt: colon === STAMP_LENGTH ? undefined : Number(head.slice(STAMP_LENGTH)),
    encoding,
    data: encoding === Encoding.u64
      ? new Uint8Array(BigUint64Array.of(BigInt(`0x${toByteText(data)}`)).buffer)
      : data,
  };
}
