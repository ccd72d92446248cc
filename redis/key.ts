// One whole key, as the reader gives it and the writer takes it.
import { cutByWeight } from "../core/chunk.ts";
import { cutBetweenCharacters, textIfExact, toBytes } from "./bytes.ts";
import type { RawArgument } from "./store.ts";

/** The command that gives the length of each type that plain commands can read. */
export const LENGTH_COMMANDS = {
  string: "STRLEN",
  hash: "HLEN",
  list: "LLEN",
  set: "SCARD",
  zset: "ZCARD",
  stream: "XLEN",
} as const;

export type KeyType = keyof typeof LENGTH_COMMANDS;

/** ElastiCache Serverless takes no more in one request. */
export const MOST_ARGUMENTS = 3999;
/** Even if JSON escapes every character, a part stays under Upstash's 10 MB a request. */
export const PART_BYTES = 1 << 20;
/** Well within {@linkcode MOST_ARGUMENTS}, and the 5,120 values on the stack of Upstash's Lua. */
export const PART_ITEMS = 2000;
/** The latest time that a Date holds. A key that expires later than that expires then. */
export const LATEST_EXPIRY = 8.64e15;

/**
 * One element. An item is text wherever its bytes are UTF-8.
 *
 * - string: `[piece]`, and the pieces joined are the value
 * - list, set: `[element]`
 * - hash: `[field, value]`, or `[field, value, expiresAt]`
 * - zset: `[member, score]`
 * - stream: `[id, field, value, …]`
 */
export type Row = RawArgument[];

export type PendingEntry = [
  id: string,
  consumer: RawArgument,
  deliveredAt: number,
  deliveries: number,
];

export interface StreamGroup {
  name: RawArgument;
  lastId: string;
  entriesRead?: number;
  pending: PendingEntry[];
}

/** What a stream holds beside its entries. */
export interface StreamState {
  lastId: string;
  entriesAdded?: number;
  maxDeletedId?: string;
  groups: StreamGroup[];
}

export interface RedisKey {
  /** Without the client's prefix. */
  name: RawArgument;
  type: KeyType;
  /** Milliseconds since 1970, by our clock. */
  expiresAt?: number;
  stream?: StreamState;
  rows: Row[];
  /** The further rows of a huge key. It throws, at the latest at its end, unless they are right. */
  rest?: AsyncIterable<Row[]>;
}

/** A key in the form that DUMP gives. */
export interface DumpedKey {
  name: RawArgument;
  expiresAt?: number;
  payload: Uint8Array;
}

export function isKeyType(type: unknown): type is KeyType {
  return typeof type === "string" && Object.hasOwn(LENGTH_COMMANDS, type);
}

/** The rows in a flat reply. A stream's reply is not flat. */
export function toRows(type: KeyType, items: Uint8Array[]): Row[] {
  if (type !== "hash" && type !== "zset") return items.map((item) => [textIfExact(item)]);
  const rows: Row[] = [];
  for (let i = 0; i < items.length; i += 2) {
    rows.push([textIfExact(items[i]), textIfExact(items[i + 1])]);
  }
  return rows;
}

/** About the bytes in `rows`: text counts by its length. */
export function sizeOf(rows: Row[]): number {
  let size = 0;
  for (const row of rows) for (const item of row) size += item.length;
  return size;
}

export function isOnePart({ rows, rest }: RedisKey): boolean {
  return !rest && rows.length * 2 <= PART_ITEMS && sizeOf(rows) <= PART_BYTES;
}

/** All rows of `key`, in parts of bounded size. Only a string's rows can be cut. */
export async function* partsOf(key: RedisKey): AsyncGenerator<Row[], void> {
  const cut = key.type === "string" ? cutString : cutRows;
  yield* cut(key.rows);
  for await (const rows of key.rest ?? []) yield* cut(rows);
}

function* cutString(rows: Row[]): Generator<Row[], void> {
  for (const [value] of rows) {
    let left = toBytes(value);
    do {
      const piece = cutBetweenCharacters(left, PART_BYTES);
      yield [[textIfExact(piece)]];
      left = left.subarray(piece.length);
    } while (left.length > 0);
  }
}

function cutRows(rows: Row[]): Row[][] {
  return cutByWeight(rows, (row) => sizeOf([row]) / PART_BYTES, (row) => row.length / PART_ITEMS);
}

/** Orders stream ids, whose two numbers each take 64 bits. */
export function compareIds(a: string, b: string): number {
  const [first, second] = [a, b].map((id) => id.replace(/\d+/g, (n) => n.padStart(20, "0")));
  return first < second ? -1 : Number(first > second);
}

/**
 * 64 bits that stand for a key's content, however it is cut into parts, and in whatever order the
 * members of a hash or set come. No digest of the platform is that, or is quick for short rows.
 */
export class Fingerprint {
  /** What the type's length command gives for the rows so far. */
  length = 0;
  readonly #type: KeyType;
  #low = 0;
  #high = 0;

  constructor(type: KeyType) {
    this.#type = type;
  }

  add(rows: Row[]): void {
    const type = this.#type;
    for (const row of rows) {
      if (type === "string") {
        const bytes = toBytes(row[0]);
        this.#mix(bytes);
        this.length += bytes.length;
        continue;
      }
      if (type === "list" || type === "stream") this.#mixRow(row);
      else this.#addUnordered(type === "zset" ? [row[0], plainScore(row[1])] : row.slice(0, 2));
      this.length++;
    }
  }

  toString(): string {
    return `${this.#type} ${this.length} ${this.#low} ${this.#high}`;
  }

  #addUnordered(row: Row): void {
    const [low, high] = [this.#low, this.#high];
    this.#low = this.#high = 0;
    this.#mixRow(row);
    this.#low = this.#low + low | 0;
    this.#high = this.#high + high | 0;
  }

  #mixRow(row: Row): void {
    // Numbers beyond any character mark where each item and the row end.
    for (const item of row) {
      this.#mix(item);
      this.#mix([typeof item === "string" ? -1 : -2]);
    }
    this.#mix([-3, -3]);
  }

  #mix(units: RawArgument | number[]): void {
    let [low, high] = [this.#low, this.#high];
    for (let i = 0; i < units.length; i++) {
      const unit = typeof units === "string" ? units.charCodeAt(i) : units[i];
      low = Math.imul(low ^ unit, 0x85ebca6b) + 0x27d4eb2f | 0;
      low ^= low >>> 15;
      high = Math.imul(high + low | 0, 0xc2b2ae35);
      high ^= high >>> 13;
      low = low + high | 0;
    }
    this.#low = low;
    this.#high = high;
  }
}

/** Servers spell one score in several ways. */
function plainScore(score: RawArgument): string {
  return `${Number((score as string).replace(/inf$/, "Infinity"))}`;
}
