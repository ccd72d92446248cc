// Gets, sets and deletes all that one key holds.
import {
  checkExpiresAt,
  resultOfSet,
  type SetEntryOptions,
  type SetEntryResult,
} from "../../core/set_entry.ts";
import { traced, traceWhole } from "../../core/telemetry/bulk.ts";
import { deleteBlob } from "../blob/delete_blob.ts";
import { BlobKeys } from "../blob/layout.ts";
import { multiDelete } from "../bulk/multi_delete.ts";
import { multiSet } from "../bulk/multi_set.ts";
import { checkKvOptions, type KvOptions, withStore } from "../bulk/options.ts";
import { under } from "../bulk/read/selector.ts";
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
      prefix && outerKey(store, operation, under(prefix)),
    ]);
    const { showsExpiry } = store.traits;
    return {
      entry: entry.versionstamp === null ? undefined : valueEntry(entry, showsExpiry),
      blob: head?.versionstamp || part ? blobEntry(key, head) : undefined,
    };
  });
}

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

/**
 * Deletes all that one key holds, its value and its blob, and resolves to whether there was any.
 * With `dryRun` it only looks.
 *
 * @throws {BulkError} If the store fails, or the key is not valid.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { deleteEntry } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"]]);
 * assert.equal(await deleteEntry(["user", 1], { kv }), true);
 * assert.equal(await deleteEntry(["user", 1], { kv }), false);
 * ```
 */
export async function deleteEntry(
  key: Deno.KvKey,
  options: KvOptions & { dryRun?: boolean } = {},
): Promise<boolean> {
  checkKvOptions(options, ["dryRun"]);
  return await traceWhole("deleteEntry", options, async (options) => {
    const { dryRun, ...access } = options;
    const { entry, blob } = await getEntry(key, access);
    if (blob && !dryRun) await deleteBlob(key, access);
    if (entry && !dryRun) {
      const result = await multiDelete([key], access);
      if (!result.ok) throw result.errors[0];
    }
    return entry !== undefined || blob !== undefined;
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
