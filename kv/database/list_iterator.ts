import { fromBase64, toBase64 } from "../../core/base64.ts";
import { fromByteText, toByteText } from "./codec/byte_text.ts";
import { encodeKey } from "./codec/encode_key.ts";
import type { ByteText, KeyRange, ReadRange, StoredEntry } from "./codec/stored.ts";
import { type Backend, rangeAfter } from "./backend.ts";
import { checkRead } from "./check_limits.ts";
import { toEntry } from "./to_entry.ts";

const USUAL_PAGE = 100;
/** A `limit` stands in for a missing `batchSize`, up to this. */
const LARGEST_IMPLIED_PAGE = 500;

interface Selector {
  prefix?: Deno.KvKey;
  start?: Deno.KvKey;
  end?: Deno.KvKey;
}

/** What `kv.list` gives. Its cursors are Deno's own, so one works on either store. */
export class ListIterator<Value> implements Deno.KvListIterator<Value> {
  static {
    if (Deno.Kv) Object.setPrototypeOf(this.prototype, Deno.KvListIterator.prototype);
  }

  readonly #backend: () => Backend;
  readonly #selector: Selector;
  readonly #firstCursor?: string;
  readonly #pageSize: number;
  readonly #reverse: boolean;
  readonly #consistency?: Deno.KvConsistencyLevel;
  #left: number;
  /** What all keys of the range start with, which a cursor leaves out. */
  #stem: ByteText = "";
  /** Undefined before the first page, and null after the last. */
  #unread?: ReadRange | null;
  #reading?: Promise<void>;
  #page: StoredEntry[] = [];
  #position = 0;
  #lastKey?: ByteText;
  #exhausted = false;

  constructor(backend: () => Backend, selector: Selector, options: Deno.KvListOptions) {
    const { limit } = options;
    const batchSize = options.batchSize ?? Math.min(limit ?? USUAL_PAGE, LARGEST_IMPLIED_PAGE);
    if (limit !== undefined) checkPositive("Limit", limit);
    checkPositive("batchSize", batchSize);
    const [prefix, start, end] = [selector.prefix, selector.start, selector.end]
      .map((key) => key === undefined ? undefined : Array.prototype.slice.call(key));
    if (prefix && start && end) {
      throw new TypeError(
        "Selector can not specify both 'start' and 'end' key when specifying 'prefix'",
      );
    }
    if (!prefix && !(start && end)) {
      throw new TypeError("Selector must specify either 'prefix' or both 'start' and 'end' key");
    }
    this.#backend = backend;
    this.#selector = { prefix, start, end };
    this.#firstCursor = options.cursor || undefined;
    this.#pageSize = batchSize;
    this.#reverse = options.reverse ?? false;
    this.#consistency = options.consistency;
    this.#left = limit ?? Infinity;
  }

  get cursor(): string {
    if (this.#exhausted) return "";
    if (this.#lastKey !== undefined) {
      const rest = fromByteText(this.#lastKey.slice(this.#stem.length));
      return toBase64(rest, { alphabet: "base64url" });
    }
    if (this.#firstCursor) return this.#firstCursor;
    throw new Error("Cannot get cursor before first iteration");
  }

  async next(): Promise<IteratorResult<Deno.KvEntry<Value>, undefined>> {
    while (this.#left > 0 && this.#position === this.#page.length) {
      if (this.#unread === null) {
        this.#exhausted = true;
        return { done: true, value: undefined };
      }
      await (this.#reading ??= this.#readPage().finally(() => this.#reading = undefined));
    }
    if (this.#left === 0) return { done: true, value: undefined };
    const entry = this.#page[this.#position++];
    this.#lastKey = entry.key;
    this.#left--;
    return { done: false, value: toEntry(entry) };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async #readPage(): Promise<void> {
    const backend = this.#backend();
    const range = this.#unread ?? this.#firstRange();
    const limit = Math.min(range.limit, this.#left);
    const [entries] = await backend.read([{ ...range, limit }], this.#consistency);
    this.#unread = entries.length === range.limit ? rangeAfter(range, entries.at(-1)!.key) : null;
    this.#page = entries;
    this.#position = 0;
  }

  #firstRange(): ReadRange {
    const { stem, ...bounds } = boundsOf(this.#selector);
    this.#stem = stem;
    let range = { ...bounds, limit: this.#pageSize, reverse: this.#reverse };
    if (this.#firstCursor) range = rangeAfter(range, stem + decodeCursor(this.#firstCursor));
    if (range.start < bounds.start || range.end > bounds.end) {
      throw new TypeError("cursor out of bounds");
    }
    checkRead([range]);
    return range;
  }
}

function checkPositive(name: string, value: number): void {
  if (Number.isInteger(value) && value > 0) return;
  throw new Error(`${name} must be a positive integer: received ${value}`);
}

function boundsOf(selector: Selector): KeyRange & { stem: ByteText } {
  const [prefix, start, end] = [selector.prefix, selector.start, selector.end]
    .map((key) => key && encodeKey(key));
  if (prefix === undefined) {
    if (start! > end!) throw new TypeError("Start key is greater than end key");
    let shared = 0;
    while (shared < start!.length && start![shared] === end![shared]) shared++;
    return { start: start!, end: end!, stem: start!.slice(0, shared) };
  }
  for (const [name, bound] of [["Start", start], ["End", end]]) {
    if (bound === undefined || (bound.startsWith(prefix) && bound !== prefix)) continue;
    throw new TypeError(`${name} key is not in the keyspace defined by prefix`);
  }
  return { start: start ?? `${prefix}\0`, end: end ?? `${prefix}\xff`, stem: prefix };
}

function decodeCursor(cursor: string): ByteText {
  try {
    return toByteText(fromBase64(cursor, { alphabet: "base64url" }));
  } catch {
    throw new TypeError("invalid cursor");
  }
}
