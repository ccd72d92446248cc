// Matches the entries of a store or a backup, `a`, with those of a store, `b`, for diff and mirror.
import { chunk } from "../../../core/chunk.ts";
import { NameSet } from "../../../core/name_set.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import { decodeEntries, type OnUnreadable } from "../../bulk/read/decode_entries.ts";
import { lookUp } from "../../bulk/read/get_many.ts";
import { scanKeys } from "../../bulk/read/scan_keys.ts";
import { scanPages, type Span } from "../../bulk/read/scan_pages.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { type Readable, readerOf } from "../../backends/reader_of.ts";
import type { IncomingEntry } from "../../bulk/write/expiry.ts";
import { severalAhead } from "./several_ahead.ts";

/** Each holds about a megabyte from either side. */
const PAGES_AHEAD = 8;
const PAGES_AHEAD_IN_FILE = 2;
const SHORTEST_PAGE = 16;
/** Nothing is known about the size of their values. */
const KEYS_AT_ONCE = 100;

/** One key on both sides. A side that lacks it is undefined. */
export type Pair = [a: IncomingEntry | undefined, b: IncomingEntry | undefined];

export type Pairs = AsyncGenerator<Pair[], void>;

/** Stands for a value of `b` that was not, or could not be, read. */
const UNREAD: unique symbol = Symbol("unread");

/** The store `b`. */
export interface ComparedStore {
  kv: Readable;
  operation: KvOperation;
  /** A value that cannot be decoded is {@linkcode UNREAD}, and no error. */
  mayBeUnreadable?: boolean;
}

/** Compares each page of `a` with the same range of `b`. */
export function pairSpans(spans: AsyncIterable<Span>, b: ComparedStore): Pairs {
  const { kv, operation } = b;
  return severalAhead(spans, pagesAhead(b), async function* ({ page, covers }) {
    const firstPage = Math.min(Math.max(page.length + 1, SHORTEST_PAGE), MAX_READ_ENTRIES);
    const [unreadable, onUnreadable] = unreadableOf(b);
    // Built only if needed, since the destination of a first copy is empty.
    let unmatched: Map<ByteText, IncomingEntry> | undefined;
    const match = (other: IncomingEntry): Pair => {
      unmatched ??= new Map(page.map((entry) => [encodeKey(entry.key), entry]));
      const id = encodeKey(other.key);
      const entry = unmatched.get(id);
      unmatched.delete(id);
      return [entry, other];
    };
    for await (const others of scanPages(kv, operation, covers, { firstPage, onUnreadable })) {
      yield others.map(match);
    }
    yield unreadable.map(match).concat(
      Array.from(unmatched?.values() ?? page, (entry): Pair => [entry, undefined]),
    );
  });
}

/**
 * A backup's lines are in no order, so each is looked up, and then, if no key has failed, the other
 * keys of `b` are found. Of a key that comes twice the first counts, as in an import. Without
 * `compares`, nothing is looked up, and `b` is taken to have each key with an unread value.
 */
export async function* pairBackup(
  entries: AsyncIterable<IncomingEntry[]>,
  b: ComparedStore,
  selection: Selection,
  { compares = true } = {},
): Pairs {
  const { kv, operation } = b;
  const seen = new NameSet();
  const isNew = (key: Deno.KvKey) => seen.add(fromByteText(encodeKey(key)));

  yield* severalAhead(entries, pagesAhead(b), async function* (all) {
    const now = Date.now();
    const live = all.filter(({ expiresAt = Infinity }) => expiresAt > now);
    operation.expired += all.length - live.length;
    const saved = live.filter(({ key }) => isNew(key));
    const ids = saved.map(({ key }) => encodeKey(key));
    const stored = compares ? await entriesAt(ids, b) : undefined;
    yield saved.map((entry, at): Pair => [entry, stored ? stored.get(ids[at]) : unread(entry.key)]);
  });
  if (operation.errors.length > 0) return;

  for await (const keys of scanKeys(kv, operation, selection)) {
    const others = keys.filter(isNew);
    const found = readerOf(kv).capabilities.showsExpiry
      ? (await entriesAt(others.map(encodeKey), b)).values()
      : others.map(unread);
    yield Array.from(found, (entry): Pair => [undefined, entry]);
  }
}

/** Looks `keys` up on both sides. A value of `a` that cannot be read is a failed key. */
export function pairKeys(keys: AsyncIterable<ByteText[]>, a: Readable, b: ComparedStore): Pairs {
  const { operation } = b;
  async function* chunks() {
    for await (const page of keys) yield* chunk(page, KEYS_AT_ONCE);
  }
  return severalAhead(
    chunks(),
    Math.min(operation.concurrency, PAGES_AHEAD),
    async function* (ids) {
      const [mine, theirs] = await Promise.all([
        decodeAt(ids, a, operation, operation.fail.bind(operation)),
        entriesAt(ids, b),
      ]);
      yield ids.map((id): Pair => [mine.get(id), theirs.get(id)]);
    },
  );
}

async function entriesAt(ids: ByteText[], b: ComparedStore): Promise<Map<ByteText, IncomingEntry>> {
  const [unreadable, onUnreadable] = unreadableOf(b);
  const entries = await decodeAt(ids, b.kv, b.operation, onUnreadable);
  for (const entry of unreadable) entries.set(encodeKey(entry.key), entry);
  return entries;
}

async function decodeAt(
  ids: ByteText[],
  kv: Readable,
  operation: KvOperation,
  onUnreadable?: OnUnreadable,
): Promise<Map<ByteText, IncomingEntry>> {
  const found = (await lookUp(kv, operation, ids)).filter((entry) => entry !== undefined);
  const entries = new Map<ByteText, IncomingEntry>();
  (await decodeEntries(kv, operation, found, onUnreadable))
    .forEach((entry, at) => entry && entries.set(found[at].key, entry));
  return entries;
}

function unreadableOf({ mayBeUnreadable }: ComparedStore): [IncomingEntry[], OnUnreadable?] {
  const entries: IncomingEntry[] = [];
  return [entries, mayBeUnreadable ? (key) => entries.push(unread(key)) : undefined];
}

function unread(key: Deno.KvKey): IncomingEntry {
  return { key, value: UNREAD };
}

function pagesAhead({ kv, operation }: ComparedStore): number {
  const most = readerOf(kv).capabilities.parallelReads ? PAGES_AHEAD : PAGES_AHEAD_IN_FILE;
  return Math.min(operation.concurrency, most);
}
