import type { MultiResult } from "../../core/bulk/types.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { exportEntries } from "./export_entries.ts";
import { EVERYTHING, type ExcludeOptions } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import type { TransformOptions } from "../bulk/read/transform.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";

/** Options of {@linkcode exportToFile}. */
export interface ExportToFileOptions extends KvOptions, ExcludeOptions, TransformOptions {
  /**
   * Accept an export that matches nothing, and so write a file without entries.
   * @default {false}
   */
  allowEmpty?: boolean;
}

/**
 * Writes an export to a file that appears only when it is complete, and that only its owner can
 * read. A name that ends in `.gz` is gzipped. An entry that no export can carry is a failed key,
 * and all others are saved. If the call rejects, an older file stays as it was.
 *
 * @throws {BulkError} If the store fails, or nothing matches.
 * @throws {Error} If the file cannot be written, as on a full disk.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { exportToFile } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"], [["session", "a1"], 1]]);
 * const exclude = { prefix: ["session"] };
 * const result = await exportToFile(`${kv.path}.ndjson.gz`, { prefix: [] }, { kv, exclude });
 * assert.deepEqual(result, { ok: true, count: 1 });
 * ```
 */
export async function exportToFile(
  path: string,
  selectors: KvSelectors = EVERYTHING,
  options: ExportToFileOptions = {},
): Promise<MultiResult> {
  if (typeof path !== "string" || path === "") throw new TypeError("The path must be a file name");
  checkKvOptions(options, ["exclude", "allowEmpty", "transform"]);
  const { writeWholeFile } = await import("./write_whole_file.ts");
  return await traceWhole("exportToFile", options, async (options) => {
    let result: MultiResult;
    const backup = exportEntries(selectors, {
      ...options,
      allowEmpty: options.allowEmpty ?? false,
      onResult: (outcome) => result = outcome,
    });
    await writeWholeFile(path, backup);
    return result!;
  });
}
