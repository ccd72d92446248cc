import { traced } from "../../core/telemetry/bulk.ts";
import { BlobKeys } from "../blob/layout.ts";
import { checkKvOptions, type KvOptions, withStore } from "../bulk/options.ts";
import {
  type BlobEntry,
  blobEntry,
  type BrokenBlobEntry,
  type ValueEntry,
  valueEntry,
} from "./value_or_blob.ts";

/** What one key holds. It can hold a value and a blob at once. */
export interface KeyContents {
  /** Its value, if it has one. */
  entry?: ValueEntry;
  /** Its blob, if it has one. */
  blob?: BlobEntry | BrokenBlobEntry;
}

/**
 * Finds what one key holds, as `kvkit get` shows it: its value and its blob, each with its expiry.
 *
 * @throws {BulkError} If the store fails, or the key is not valid.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { getEntry } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await kv.set(["session", 1], "Ada", { expireIn: 60_000 });
 * const { entry } = await getEntry(["session", 1], { kv });
 * assert(entry?.expiresAt! > Date.now());
 * ```
 */
export async function getEntry(key: Deno.KvKey, options: KvOptions = {}): Promise<KeyContents> {
  checkKvOptions(options);
  const { getMany } = await import("../bulk/read/get_many.ts");
  const { outerKey } = await import("../bulk/read/read_page.ts");
  return await withStore(traced("getEntry", options), async (store, operation) => {
    const prefix = headKeyOf(key);
    const [[entry, head], part] = await Promise.all([
      getMany(store, operation, prefix ? [key, prefix] : [key]),
      prefix && outerKey(store, operation, { prefix }),
    ]);
    const { showsExpiry } = store.traits;
    return {
      entry: entry.versionstamp === null ? undefined : valueEntry(entry, showsExpiry),
      blob: head?.versionstamp || part ? blobEntry(key, head) : undefined,
    };
  });
}

/** Nothing for a key that is too long to be a blob's. */
function headKeyOf(key: Deno.KvKey): Deno.KvKey | undefined {
  try {
    return new BlobKeys(key).head;
  } catch {
    return undefined;
  }
}
