import { backoff, retry } from "../../core/retry.ts";
import type { KvOptions } from "../bulk/options.ts";
import { withBlob } from "./access.ts";
import { type BlobKeys, newId } from "./layout.ts";
import { discard } from "./leftovers.ts";
import { type BlobData, isStream, piecesOf } from "./pieces.ts";
import { type Description, Upload, WriteConflict } from "./upload.ts";

const MOST_TRIES = 8;
/** Tidying up after an abort or a fault gets this many seconds of silence, at most. */
const TIDYING_TIMEOUT = 5;

/** Uploads `data`, and starts over if another writer's tidying takes the upload away. */
export async function writeBlob(
  keys: BlobKeys,
  data: BlobData,
  facts: Omit<Description, "id">,
  options: KvOptions,
): Promise<void> {
  await retry(() => writeOnce(keys, data, { id: newId(), ...facts }, options), {
    when: (error) => error instanceof WriteConflict && !isStream(data),
    tries: MOST_TRIES,
    // After an abort there is no pause, and the next try reports the abort as any call does.
    waitMs: (tries) => options.signal?.aborted ? 0 : backoff(tries),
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
    // If the blob has this content, the last commit did apply, and only its reply was lost.
    if (kept !== id) throw error;
  }
  await withBlob(keys, tidying, (access) => upload!.discardLeftovers(access)).catch(() => {});
}
