import { Operation } from "../core/bulk/operation.ts";
import { scanPages } from "./read/scan_pages.ts";
import { checkSelector } from "./read/selector.ts";
import { borrowStore, checkKvOptions, type KvOptions } from "./store/options.ts";

/**
 * Reads every entry that a selector matches, each once and in no set order. A large range is
 * split among several readers, which stay only a few pages ahead of the caller.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { scan } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["order", 1], 30], [["order", 2], 12]]);
 * let total = 0;
 * for await (const { value } of scan<number>({ prefix: ["order"] }, { kv })) total += value;
 * assert.equal(total, 42);
 * ```
 */
export function scan<Value = unknown>(
  selector: Deno.KvListSelector,
  options: KvOptions = {},
): AsyncGenerator<Deno.KvEntry<Value>, void> {
  checkKvOptions(options);
  checkSelector(selector);
  return readAs(selector, options, (page) => page as Deno.KvEntry<Value>[]);
}

/** A scan as a bulk call of its own, which gives the items that `convert` makes of each page. */
export async function* readAs<Item>(
  selector: Deno.KvListSelector,
  options: KvOptions,
  convert: (page: Deno.KvEntry<unknown>[]) => Item[],
): AsyncGenerator<Item, void> {
  const operation = new Operation<Deno.KvKey>(options);
  try {
    using store = await borrowStore(options);
    for await (const page of scanPages(store.kv, operation, selector)) {
      for (const item of convert(page)) {
        options.signal?.throwIfAborted();
        yield item;
      }
      operation.read += page.length;
      operation.reportProgress();
    }
  } catch (cause) {
    throw await operation.failure(cause);
  } finally {
    await operation.end();
  }
}
