import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions } from "../../core/bulk/types.ts";
import type { JsonInput } from "../../core/export/json_records.ts";
import { readExport } from "../../core/export/read_export.ts";
import { EVERYTHING, Selection } from "../bulk/read/selection.ts";
import { EngineKv } from "../database/engine_kv.ts";
import { settingsOf } from "../database/settings.ts";
import { entryLines } from "../export/read_entry.ts";
import { selectedBy } from "../export/selected.ts";
import { BackupBackend } from "./backup_backend.ts";
import { BackupFile } from "./backup_file.ts";
import { PointWriter } from "./point_writer.ts";
import { PointReader, versionOf } from "./versions.ts";

const NO_VERSIONSTAMP = "0".repeat(20);

/**
 * An export as a read-only store, with the entries that have expired since. Its lines are in no
 * order, so they are first loaded into a temporary backup. A bad or missing line is an error.
 */
export async function openExportStore(input: JsonInput, options: BulkOptions): Promise<Deno.Kv> {
  const file = BackupFile.temporary();
  try {
    const point = await new Operation<Deno.KvKey>(options).run((operation) =>
      file.write(async () => {
        const writer = new PointWriter(file);
        for await (
          const page of readExport(input, operation, entryLines(new Selection(EVERYTHING)))
        ) {
          for (const { key, encoding, data, expiresAt } of page) {
            // Of a key that comes twice the first counts, as in an import.
            if (versionOf(file, key)) continue;
            writer.putEntry(key, { key, encoding, data, expiresAt, versionstamp: NO_VERSIONSTAMP });
          }
          operation.noteRead(page.length);
        }
        if (operation.errors.length > 0) throw operation.errors[0];
        return writer.finish(0);
      })
    );
    const backend = new BackupBackend(new PointReader(file, point), selectedBy(input));
    return new EngineKv(backend, settingsOf());
  } catch (error) {
    file.close();
    throw error;
  }
}
