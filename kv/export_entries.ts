import { writeEntry } from "./backup/write_entry.ts";
import { readAs } from "./scan.ts";
import { checkSelector } from "./read/selector.ts";
import { checkKvOptions, type KvOptions } from "./store/options.ts";

/**
 * Streams a backup in the NDJSON format of `@deno/kv-utils`, one entry a line, in no set order. A
 * value that the format cannot carry, such as a cycle, fails the stream with an error that names
 * the key. Expiry is not in a backup, because Deno KV does not reveal it.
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
  selector: Deno.KvListSelector,
  options: KvOptions = {},
): ReadableStream<Uint8Array> {
  checkKvOptions(options);
  checkSelector(selector);
  const utf8 = new TextEncoder();
  return ReadableStream.from(
    readAs(selector, options, (page) => [utf8.encode(page.map(writeEntry).join(""))]),
  );
}
