import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions, Difference } from "../../core/bulk/types.ts";
import { type Backup, isExportSource } from "../../core/export/export_bytes.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { isStore, type KvOperation } from "../bulk/options.ts";
import { EVERYTHING, type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";

/** Options of a diff of Deno KV. */
export interface KvDiffOptions extends BulkOptions, ExcludeOptions {
  /**
   * The entries to compare.
   * @default {{ prefix: [] }}
   */
  selector?: KvSelectors;
}

/**
 * Lists the keys in which two stores differ, or a store and an export, in no set order. Values
 * compare by content. Versionstamps and expiry are not compared.
 *
 * @throws {BulkError} While iterating: if a store fails, or the export has a bad or missing line.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { diff } from "@scope/kvkit/kv";
 *
 * await using a = await tempKv([[["user", 1], { name: "Ada" }], [["user", 2], { name: "Grace" }]]);
 * await using b = await tempKv([[["user", 1], { name: "Ada" }]]);
 * assert.deepEqual(await Array.fromAsync(diff(a, b)), [{ key: ["user", 2], kind: "missing" }]);
 * ```
 */
export function diff(
  a: Deno.Kv | Backup,
  b: Deno.Kv | Backup,
  options: KvDiffOptions = {},
): AsyncGenerator<Difference, void> {
  if (![a, b].some(isStore) || ![a, b].every((side) => isStore(side) || isExportSource(side))) {
    throw new TypeError("diff takes two open Deno.Kv stores, or one and an export");
  }
  checkOptions(options, ["selector", "exclude"]);
  const { selector = EVERYTHING, exclude } = options;
  const selection = new Selection(selector, exclude);
  return Operation.stream(traced("diff", options, a, b), async function* (operation: KvOperation) {
    const { diffPages } = await import("./compare/differences.ts");
    for await (const differences of diffPages(a, b, operation, selection)) {
      yield* differences;
      operation.reportProgress();
    }
  });
}
