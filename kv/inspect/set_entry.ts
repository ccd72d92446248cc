import {
  checkExpiresAt,
  resultOfSet,
  type SetEntryOptions,
  type SetEntryResult,
} from "../../core/set_entry.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { getEntry } from "./get_entry.ts";
import { multiSet } from "../bulk/multi_set.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";

/**
 * Sets one key, as `kvkit set` does. Unlike `kv.set`, it keeps the expiry that the key had when it
 * was called.
 *
 * @throws {TypeError} If the store refuses the key or the value.
 * @throws {BulkError} If the store fails.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { setEntry } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await kv.set(["session", 1], "Ada", { expireIn: 60_000 });
 * const { replaced, expiresAt } = await setEntry(["session", 1], "Ada Lovelace", { kv });
 * assert(replaced && expiresAt! > Date.now());
 * ```
 */
export async function setEntry(
  key: Deno.KvKey,
  value: unknown,
  options: KvOptions & SetEntryOptions = {},
): Promise<SetEntryResult> {
  checkKvOptions(options, ["expiresAt"]);
  return await traceWhole("setEntry", options, async (options) => {
    const { expiresAt, ...access } = options;
    checkExpiresAt(expiresAt);
    const { entry } = await getEntry(key, access);
    const result = resultOfSet(entry, { expiresAt });
    const written = await multiSet([{ key, value, expiresAt: result.expiresAt }], access);
    if (!written.ok) throw written.errors[0];
    return entry?.expiryUnknown && expiresAt === undefined
      ? { ...result, expiryUnknown: true }
      : result;
  });
}
