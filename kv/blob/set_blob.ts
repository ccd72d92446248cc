import { checkExpiry } from "../../core/arguments.ts";
import { backoff } from "../../core/backoff.ts";
import { retry } from "../../core/retry.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { withBlob } from "./access.ts";
import { BlobKeys, LONGEST_TYPE, newId } from "./layout.ts";
import { discard } from "./leftovers.ts";
import { type BlobData, checkData, isStream, piecesOf } from "./pieces.ts";
import { type Description, Upload, WriteConflict } from "./upload.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";

const MOST_TRIES = 8;
/** Tidying up after an abort or a fault gets this many seconds of silence, at most. */
const TIDYING_TIMEOUT = 5;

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
  return await traceWhole("setBlob", options, async (options) => {
    await retry(() => writeOnce(keys, data, { id: newId(), type, ...expiry }, options), {
      when: (error) => error instanceof WriteConflict && !isStream(data),
      tries: MOST_TRIES,
      // After an abort there is no pause, and the next try reports the abort as any call does.
      waitMs: (tries) => options.signal?.aborted ? 0 : backoff(tries),
    });
  });
}

async function writeOnce(
  keys: BlobKeys,
  data: BlobData,
  description: Description,
  options: KvOptions,
): Promise<void> {
  const { id } = description;
  // What is left over now is removed by the next write, so tidying up never fails the call.
  const tidying = { ...options, signal: undefined, onProgress: undefined };
  let upload: Upload | undefined;
  try {
    await withBlob(keys, options, async (access) => {
      const pieces = piecesOf(data, access.operation.stopped);
      upload = new Upload(access, description);
      try {
        await upload.write(pieces);
      } catch (error) {
        access.operation.stop(error);
        await pieces.return();
        throw error;
      }
    });
  } catch (error) {
    const timeout = Math.min(options.timeout ?? Infinity, TIDYING_TIMEOUT);
    const kept = upload?.hasStarted &&
      await withBlob(keys, { ...tidying, timeout }, (access) => discard(access, [id])).catch(
        () => {},
      );
    // Otherwise the last commit did apply, and only its reply was lost.
    if (kept !== id) throw error;
  }
  await withBlob(keys, tidying, (access) => upload!.discardLeftovers(access)).catch(() => {});
}
