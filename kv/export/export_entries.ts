import type { MultiCounts, MultiResult } from "../../core/bulk/types.ts";
import type { Origin } from "../../core/export/mark.ts";
import {
  EXPORT_STREAM_OPTIONS,
  type ExportStreamOptions,
  writeBackup,
} from "../../core/export/write_backup.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { borrowStore, checkKvOptions, type KvOptions } from "../bulk/options.ts";
import { scanPages } from "../bulk/read/scan_pages.ts";
import { type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { snapshotOf } from "../bulk/read/snapshot.ts";
import { checkTransform, transformed, type TransformOptions } from "../bulk/read/transform.ts";
import { messagesLeftIn } from "../queue/move_messages.ts";
import { writeSelected } from "./selected.ts";
import { writeEntry } from "./write_entry.ts";

/** Options of {@linkcode exportEntries}. */
export interface ExportOptions
  extends KvOptions, ExcludeOptions, ExportStreamOptions, TransformOptions {}

/**
 * Streams an export as NDJSON that `@deno/kv-utils` also reads, one entry a line, in no set order.
 * It holds expiry where the store reveals it (see `openKv`). A file or a server from `openKv` is read
 * as one snapshot.
 *
 * The stream fails with a `BulkError` if the store does. An entry that no export can carry, such as
 * a CryptoKey, is a failed key: it fails the stream after the last line, unless `onResult` is given.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { exportEntries } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"]]);
 * const backup = await new Response(exportEntries({ prefix: [] }, { kv })).text();
 * assert.deepEqual(JSON.parse(backup).value, { type: "string", value: "Ada" });
 * ```
 */
export function exportEntries(
  selectors: KvSelectors,
  options: ExportOptions = {},
): ReadableStream<Uint8Array> {
  checkKvOptions(options, ["exclude", "transform", ...EXPORT_STREAM_OPTIONS]);
  checkTransform(options);
  const { transform } = options;
  const { pieces } = new Selection(selectors, options.exclude);
  let left: Pick<MultiCounts, "messagesLeft"> = {};
  const onResult = options.onResult &&
    ((result: MultiResult) => options.onResult!({ ...result, ...left }));
  const origin: Origin = transform
    ? { store: "kv", filtered: true }
    : { store: "kv", selected: writeSelected(selectors, options.exclude) };
  return writeBackup(
    origin,
    traced("exportEntries", { ...options, onResult }),
    async function* (operation) {
      function fail(key: Deno.KvKey, cause: unknown): void {
        const name = Deno.inspect(key, { breakLength: Infinity, strAbbreviateSize: Infinity });
        const message = `The entry ${name} cannot be exported: ${(cause as Error).message}`;
        operation.fail(key, new TypeError(message));
      }

      using borrowed = await borrowStore(options);
      await using source = await snapshotOf(borrowed.store, operation);
      const pages = scanPages(source, operation, pieces, { onUnreadable: fail });
      for await (const page of transform ? transformed(pages, operation, transform) : pages) {
        const lines: string[] = [];
        for (const entry of page) {
          try {
            lines.push(writeEntry(entry));
          } catch (cause) {
            fail(entry.key, cause);
          }
        }
        operation.read += lines.length;
        yield lines;
      }
      await source.verify();
      if (onResult) left = await messagesLeftIn(borrowed.kv, options);
    },
  );
}
