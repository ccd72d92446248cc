import { encodeKey } from "../database/codec/encode_key.ts";
import { checkPath } from "./options.ts";

/** A state that a key has had. */
export interface KeyVersion<Value = unknown> {
  /** The first point that has it. */
  at: Date;
  /** How it came about. The oldest version that is kept counts as added. */
  kind: "added" | "changed" | "deleted";
  /** Undefined after a delete, and for a value that only Deno can read, such as a CryptoKey. */
  value?: Value;
  /** The one that it had in the source. Absent after a delete. */
  versionstamp?: string;
  /** Unix time in milliseconds. Expiring makes no new version. */
  expiresAt?: number;
}

/**
 * Streams the versions of a key that a backup holds, the oldest first. Of several writes between
 * two points, only the last is known.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { backup, listVersions } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * const folder = await Deno.makeTempDir();
 * for (const plan of ["free", "paid"]) {
 *   await kv.set(["plan"], plan);
 *   await backup(kv, `${folder}/app.backup`);
 * }
 * const versions = await Array.fromAsync(listVersions(`${folder}/app.backup`, ["plan"]));
 * assert.deepEqual(versions.map(({ value }) => value), ["free", "paid"]);
 * await Deno.remove(folder, { recursive: true });
 * ```
 */
export async function* listVersions<Value = unknown>(
  path: string,
  key: Deno.KvKey,
): AsyncGenerator<KeyVersion<Value>, void, undefined> {
  checkPath(path);
  const id = encodeKey(key);
  if (id === "") throw new TypeError("A key cannot be empty");
  yield* (await import("./history.ts")).keyHistory(path, id) as AsyncIterable<KeyVersion<Value>>;
}
