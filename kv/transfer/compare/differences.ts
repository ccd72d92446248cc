import type { Difference } from "../../../core/bulk/types.ts";
import type { Backup } from "../../../core/export/export_bytes.ts";
import { readExport } from "../../../core/export/read_export.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { decodeEntries } from "../../bulk/read/decode_entries.ts";
import { scanSpans } from "../../bulk/read/scan_pages.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import { EXPIRY_SLACK_MS } from "../../bulk/write/expiry.ts";
import { keyOf } from "../../database/codec/lazy_entry.ts";
import type { StoredEntry } from "../../database/codec/stored.ts";
import type { Reader } from "../../database/reader.ts";
import { entryLines } from "../../export/entry_lines.ts";
import { covered, haveSameBytes, pairExport, type Pairs, pairSpans } from "./pairs.ts";
import { sameValue } from "./same_value.ts";

/** What a key is called that only the first of a pair has, and one that only the second has. */
type Kinds = [Difference["kind"], Difference["kind"]];

export function betweenStores(
  a: Reader,
  b: Reader,
  operation: KvOperation,
  { pieces }: Selection,
): AsyncGenerator<Difference[], void> {
  const pairs = pairSpans(scanSpans(a, operation, pieces), b, operation);
  return differences(covered(pairs, a, b), [a, b], operation, ["missing", "extra"]);
}

export async function* betweenExportAndStore(
  backup: Backup,
  store: Reader,
  operation: KvOperation,
  selection: Selection,
  kinds: Kinds,
): AsyncGenerator<Difference[], void> {
  const entries = readExport(backup, operation, entryLines(selection));
  const pairs = pairExport(entries, store, operation, selection);
  yield* differences(pairs, [store, store], operation, kinds);
  if (operation.errors.length > 0) throw operation.errors[0];
}

/** `stores` can decode the entries of each side. */
async function* differences(
  pairs: Pairs,
  stores: [Reader, Reader],
  operation: KvOperation,
  kinds: Kinds,
): AsyncGenerator<Difference[], void> {
  for await (const page of pairs) {
    operation.read += page.length;
    const found: Difference[] = [];
    const doubtful: StoredEntry[][] = [[], []];
    for (const [a, b] of page) {
      const entry = (a ?? b)!;
      if (!a || !b) {
        const isLasting = (entry.expiresAt ?? Infinity) > Date.now() + EXPIRY_SLACK_MS;
        if (isLasting) found.push({ key: keyOf(entry), kind: kinds[a ? 0 : 1] });
      } else if (!haveSameBytes(a, b)) {
        doubtful[0].push(a);
        doubtful[1].push(b);
      }
    }
    const [mine, theirs] = await Promise.all(
      stores.map((store, side) => decodeEntries(store, operation, doubtful[side])),
    );
    doubtful[0].forEach((entry, at) => {
      if (sameValue(mine[at]?.value, theirs[at]?.value)) return;
      found.push({ key: keyOf(entry), kind: "changed" });
    });
    yield found;
  }
}
