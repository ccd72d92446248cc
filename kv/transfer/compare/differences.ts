import type { Difference } from "../../../core/bulk/types.ts";
import type { Backup } from "../../../core/export/export_bytes.ts";
import { readExport } from "../../../core/export/read_export.ts";
import { backendOf } from "../../backends/backend_of.ts";
import { isStore, type KvOperation } from "../../bulk/options.ts";
import { decodeEntries } from "../../bulk/read/decode_entries.ts";
import { scanSpans } from "../../bulk/read/scan_pages.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import { snapshotOf } from "../../bulk/read/snapshot.ts";
import { EXPIRY_SLACK_MS } from "../../bulk/write/expiry.ts";
import { keyOf } from "../../database/codec/lazy_entry.ts";
import type { StoredEntry } from "../../database/codec/stored.ts";
import type { Reader } from "../../database/reader.ts";
import { entryLines } from "../../export/read_entry.ts";
import { covered, haveSameBytes, pairExport, type Pairs, pairSpans } from "./pairs.ts";
import { sameValue } from "./same_value.ts";

/** The work of `diff`, a page at a time. At least one side is a store. */
export async function* diffPages(
  a: Deno.Kv | Backup,
  b: Deno.Kv | Backup,
  operation: KvOperation,
  selection: Selection,
): AsyncGenerator<Difference[], void> {
  await using first = isStore(a) ? await snapshotOf(backendOf(a), operation) : undefined;
  await using second = isStore(b) ? await snapshotOf(backendOf(b), operation) : undefined;
  if (first && second) {
    const pairs = pairSpans(scanSpans(first, operation, selection), second, operation);
    yield* differences(covered(pairs, first, second), [first, second], operation);
  } else {
    // The export is the first of each pair, whichever side it is on.
    const store = first ?? second!;
    const entries = readExport((first ? b : a) as Backup, operation, entryLines(selection));
    const pairs = pairExport(entries, store, operation, selection);
    yield* differences(pairs, [store, store], operation, { isSwapped: !!first });
    if (operation.errors.length > 0) throw operation.errors[0];
  }
  await first?.verify();
  await second?.verify();
}

/** `stores` can decode the entries of each side. */
async function* differences(
  pairs: Pairs,
  stores: [Reader, Reader],
  operation: KvOperation,
  { isSwapped = false } = {},
): AsyncGenerator<Difference[], void> {
  for await (const page of pairs) {
    operation.read += page.length;
    const found: Difference[] = [];
    const doubtful: StoredEntry[][] = [[], []];
    for (const [a, b] of page) {
      const entry = (a ?? b)!;
      if (!a || !b) {
        const isLasting = (entry.expiresAt ?? Infinity) > Date.now() + EXPIRY_SLACK_MS;
        if (isLasting) {
          found.push({ key: keyOf(entry), kind: (isSwapped ? b : a) ? "missing" : "extra" });
        }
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
