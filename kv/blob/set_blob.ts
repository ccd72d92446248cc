import { checkExpiry } from "../../core/arguments.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";
import { BlobKeys, LONGEST_TYPE } from "./layout.ts";
import { type BlobData, checkData } from "./pieces.ts";

/** Options of {@linkcode setBlob}. */
export interface SetBlobOptions extends KvOptions {
  /**
   * The media type. A Blob's own, unless given.
   * @default {""}
   */
  type?: string;
  /** Milliseconds from this call until the blob expires. */
  expireIn?: number;
}

/**
 * Stores content of any size in entries under `key`, and then replaces the old content in one
 * commit. If it rejects, readers still get the old content, unless the store went silent just as
 * that commit was sent.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { getBlob, setBlob } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await setBlob(["avatar", 1], new Uint8Array(300_000), { kv, type: "image/png" });
 * assert.equal((await getBlob(["avatar", 1], { kv }))?.size, 300_000);
 * ```
 */
export async function setBlob(
  key: Deno.KvKey,
  data: BlobData,
  options: SetBlobOptions = {},
): Promise<void> {
  checkKvOptions(options, ["type", "expireIn"]);
  const keys = new BlobKeys(key);
  checkData(data);
  const { type = data instanceof Blob ? data.type : "" } = options;
  if (typeof type !== "string" || type.length > LONGEST_TYPE) {
    throw new TypeError(`type must be text of at most ${LONGEST_TYPE} characters`);
  }
  const expireIn = checkExpiry(options.expireIn);
  const expiry = expireIn === undefined ? {} : { expiresAt: Date.now() + expireIn };
  const { writeBlob } = await import("./write_blob.ts");
  await traceWhole(
    "setBlob",
    options,
    (options) => writeBlob(keys, data, { type, ...expiry }, options),
  );
}
