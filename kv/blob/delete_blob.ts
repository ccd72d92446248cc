import { traced } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";
import { BlobKeys } from "./layout.ts";

/**
 * Deletes the blob at `key` in one commit, and then its parts and those of any abandoned write.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { countAll, deleteBlob, setBlob } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await setBlob(["avatar", 1], new Uint8Array(300_000), { kv });
 * await deleteBlob(["avatar", 1], { kv });
 * assert.equal(await countAll({ kv }), 0);
 * ```
 */
export async function deleteBlob(key: Deno.KvKey, options: KvOptions = {}): Promise<void> {
  checkKvOptions(options);
  const keys = new BlobKeys(key);
  const { commitTo, withBlob } = await import("./access.ts");
  const { discard, storedIds } = await import("./leftovers.ts");
  await withBlob(keys, traced("deleteBlob", options), async (access) => {
    await commitTo(access, (atomic) => atomic.delete(keys.head));
    await discard(access, await storedIds(access));
  });
}
