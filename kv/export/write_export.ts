import type { MultiCounts, MultiResult } from "../../core/bulk/types.ts";
import { exportStream, type ExportStreamOptions } from "../../core/export/export_stream.ts";
import type { Origin } from "../../core/export/mark.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { borrowStore, type KvOptions } from "../bulk/options.ts";
import { scanPages } from "../bulk/read/scan_pages.ts";
import type { ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { snapshotOf } from "../bulk/read/snapshot.ts";
import { transformed, type TransformOptions } from "../bulk/read/transform.ts";
import { messagesLeftIn } from "../queue/move_messages.ts";
import { writeSelected } from "./selected.ts";
import { writeEntry } from "./write_entry.ts";

/** The work of `exportEntries`, whose arguments have been checked. */
export function writeExport(
  selectors: KvSelectors,
  selection: Selection,
  options: KvOptions & ExcludeOptions & ExportStreamOptions & TransformOptions,
): ReadableStream<Uint8Array> {
  const { transform } = options;
  let left: Pick<MultiCounts, "messagesLeft"> = {};
  const onResult = options.onResult &&
    ((result: MultiResult) => options.onResult!({ ...result, ...left }));
  const origin: Origin = transform
    ? { store: "kv", filtered: true }
    : { store: "kv", selected: writeSelected(selectors, options.exclude) };
  return exportStream(
    origin,
    traced("exportEntries", { ...options, onResult }),
    async function* (operation) {
      function fail(key: Deno.KvKey, cause: unknown): void {
        const name = Deno.inspect(key, { breakLength: Infinity, strAbbreviateSize: Infinity });
        const message = `The entry ${name} cannot be exported: ${(cause as Error).message}`;
        operation.fail(key, new TypeError(message));
      }

      const { kv, store } = await borrowStore(options, operation);
      await using source = await snapshotOf(store, operation);
      const pages = scanPages(source, operation, selection, fail);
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
      if (onResult) left = await messagesLeftIn(kv, options);
    },
  );
}
