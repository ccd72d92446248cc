// Matches the entries of a store or an export, `a`, with those of a store, `b`, for diff and mirror.
import { Buffer } from "node:buffer";
import { NameSet } from "../../../core/name_set.ts";
import { severalAhead } from "../../../core/several_ahead.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { toPortable } from "../../bulk/read/decode_entries.ts";
import { lookUp } from "../../bulk/read/get_many.ts";
import { scanKeys } from "../../bulk/read/scan_keys.ts";
import { scanSpans, type Span } from "../../bulk/read/scan_pages.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import { LazyEntry } from "../../database/codec/lazy_entry.ts";
import type { ByteText, StoredEntry, StoredValue } from "../../database/codec/stored.ts";
import { LazyValue } from "../../database/codec/value.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { Reader } from "../../database/reader.ts";

/** Each holds about a megabyte from either side. */
const PAGES_AHEAD = 8;
const PAGES_AHEAD_IN_FILE = 2;
const SHORTEST_PAGE = 16;
/** Stands for a value of `b` that was not read, and equals no other. */
const UNREAD = Symbol("unread");

/** One key on both sides. A side that lacks it is undefined. */
export type Pair = [a: StoredEntry | undefined, b: StoredEntry | undefined];

/** The bytes of `b` in a page may be freed once the next page is asked for. */
export type Pairs = AsyncGenerator<Pair[], void>;

/** Compares each page of `a` with the same range of `b`. */
export function pairSpans(spans: AsyncIterable<Span>, b: Reader, operation: KvOperation): Pairs {
  return severalAhead(spans, pagesAhead(b, operation), async function* ({ page, covers }) {
    const firstPage = Math.min(Math.max(page.length + 1, SHORTEST_PAGE), MAX_READ_ENTRIES);
    // Built only if needed, since the destination of a first copy is empty.
    let unmatched: Map<ByteText, StoredEntry> | undefined;
    const match = (other: StoredEntry): Pair => {
      unmatched ??= new Map(page.map((entry) => [entry.key, entry]));
      const entry = unmatched.get(other.key);
      unmatched.delete(other.key);
      return [entry, other];
    };
    for await (const { page: others } of scanSpans(b, operation, covers, firstPage)) {
      if (others.length > 0) yield others.map(match);
      b.release?.(others);
    }
    yield Array.from(unmatched?.values() ?? page, (entry): Pair => [entry, undefined]);
  });
}

/**
 * An export's lines are in no order, so each is looked up, and then, if no key has failed, the
 * other keys of `b` are found. Of a key that comes twice the first counts, as in an import. Without
 * `compares`, nothing is looked up, and `b` is taken to have each key with an unread value.
 * `covers` is asked about each of the other keys, once the export has been read.
 */
export async function* pairExport(
  entries: AsyncIterable<StoredEntry[]>,
  b: Reader,
  operation: KvOperation,
  selection: Selection,
  { compares = true, covers = (_key: ByteText): boolean => true } = {},
): Pairs {
  const seen = new NameSet();
  const isNew = (key: ByteText) => seen.add(fromByteText(key));
  const entriesOf = (keys: ByteText[], reads: boolean) =>
    reads ? lookUp(b, operation, keys) : keys.map((key) => new LazyEntry(decodeKey(key), UNREAD));

  yield* severalAhead(entries, pagesAhead(b, operation), async function* (all) {
    const now = Date.now();
    const live = all.filter(({ expiresAt = Infinity }) => expiresAt > now);
    operation.expired += all.length - live.length;
    const saved = live.filter(({ key }) => isNew(key));
    const stored = await entriesOf(saved.map(({ key }) => key), compares);
    yield saved.map((entry, at): Pair => [entry, stored[at]]);
  });
  if (operation.errors.length > 0) return;

  for await (const keys of scanKeys(b, operation, selection)) {
    const others = await entriesOf(
      keys.filter((key) => covers(key) && isNew(key)),
      b.traits.showsExpiry,
    );
    yield others.flatMap((entry): Pair[] => entry ? [[undefined, entry]] : []);
  }
}

/** Looks `keys` up on both sides. A value of `a` that cannot be read is a failed key. */
export function pairKeys(
  keys: AsyncIterable<ByteText[]>,
  a: Reader,
  b: Reader,
  operation: KvOperation,
): Pairs {
  const ahead = Math.min(operation.concurrency, PAGES_AHEAD);
  return severalAhead(keys, ahead, async function* (ids) {
    const [found, theirs] = await Promise.all([a, b].map((side) => lookUp(side, operation, ids)));
    const present = await toPortable(a, operation, found.filter((entry) => entry !== undefined));
    const mine = new Map(present.map((entry) => [entry.key, entry]));
    yield ids.map((id, at): Pair => [mine.get(id), theirs[at]]);
  });
}

/** Leaves out the keys that a backup on either side did not record. */
export async function* covered(pairs: Pairs, a: Reader, b?: Reader): Pairs {
  if (!a.covers && !b?.covers) return yield* pairs;
  for await (const page of pairs) {
    yield page.filter(([mine, theirs]) =>
      (mine || (a.covers?.(theirs!.key) ?? true)) && (theirs || (b?.covers?.(mine!.key) ?? true))
    );
  }
}

/** Whether two values are the same bytes. If not, they may still be equal. */
export function haveSameBytes(a: StoredValue, b: StoredValue): boolean {
  return !(a instanceof LazyValue || b instanceof LazyValue) && a.encoding === b.encoding &&
    Buffer.compare(a.data, b.data) === 0;
}

function pagesAhead({ traits }: Reader, { concurrency }: KvOperation): number {
  return Math.min(concurrency, traits.isLocal ? PAGES_AHEAD_IN_FILE : PAGES_AHEAD);
}
