import type { Backup } from "../../../core/export/backup_bytes.ts";
import { readBackup } from "../../../core/export/read_backup.ts";
import type { Difference } from "../../../core/bulk/types.ts";
import { entryLines } from "../../export/entry_lines.ts";
import { scanSpans } from "../../bulk/read/scan_pages.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { KvOperation } from "../../bulk/options.ts";
import type { Readable } from "../../backends/reader_of.ts";
import { EXPIRY_SLACK_MS } from "../../bulk/write/expiry.ts";
import { pairBackup, type Pairs, pairSpans } from "./pairs.ts";
import { sameValue } from "../../bulk/same_value.ts";

/** What a key is called that only the first of a pair has, and one that only the second has. */
type Kinds = [Difference["kind"], Difference["kind"]];

export function betweenStores(
  a: Readable,
  b: Readable,
  operation: KvOperation,
  { pieces }: Selection,
): AsyncGenerator<Difference[], void> {
  const pairs = pairSpans(scanSpans(a, operation, pieces), { kv: b, operation });
  return differences(pairs, operation, ["missing", "extra"]);
}

export async function* betweenBackupAndStore(
  backup: Backup,
  kv: Readable,
  operation: KvOperation,
  selection: Selection,
  kinds: Kinds,
): AsyncGenerator<Difference[], void> {
  const entries = readBackup(backup, operation, entryLines(selection));
  yield* differences(pairBackup(entries, { kv, operation }, selection), operation, kinds);
  if (operation.errors.length > 0) throw operation.errors[0];
}

async function* differences(
  pairs: Pairs,
  operation: KvOperation,
  kinds: Kinds,
): AsyncGenerator<Difference[], void> {
  for await (const page of pairs) {
    operation.read += page.length;
    const found: Difference[] = [];
    for (const [a, b] of page) {
      const { key, expiresAt = Infinity } = (a ?? b)!;
      if (a && b) {
        if (!sameValue(a.value, b.value)) found.push({ key, kind: "changed" });
      } else if (expiresAt > Date.now() + EXPIRY_SLACK_MS) {
        found.push({ key, kind: kinds[a ? 0 : 1] });
      }
    }
    yield found;
  }
}
