import type { ExportStreamOptions } from "../../core/export/export_stream.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";
import { type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import type { TransformOptions } from "../bulk/read/transform.ts";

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
 * const exported = await new Response(exportEntries({ prefix: [] }, { kv })).text();
 * assert.deepEqual(JSON.parse(exported).value, { type: "string", value: "Ada" });
 * ```
 */
export function exportEntries(
  selectors: KvSelectors,
  options: ExportOptions = {},
): ReadableStream<Uint8Array> {
  checkKvOptions(options, ["exclude", "transform", "allowEmpty", "onResult"]);
  const selection = new Selection(selectors, options.exclude);
  async function* bytes() {
    const { writeExport } = await import("./write_export.ts");
    yield* writeExport(selectors, selection, options);
  }
  return ReadableStream.from(bytes());
}
