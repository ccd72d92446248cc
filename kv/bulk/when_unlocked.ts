import { backoff } from "../../core/backoff.ts";
import { pause } from "../../core/pause.ts";
import { explain, isLocked, isUnavailable } from "../database/errors.ts";
import type { KvOperation } from "./options.ts";

/** A file's lock is held for a moment, where a server is gone for a while. */
const BACKOFF_SCALE = 0.1;

/**
 * Sends a read or a commit as a request of `operation`, and again while another handle has the
 * file locked or a remote is unavailable, for up to the timeout. If it gives up between tries, it
 * throws the last one's error.
 */
export async function whenUnlocked<Reply>(
  operation: KvOperation,
  send: () => Promise<Reply>,
): Promise<Reply> {
  const deadline = performance.now() + operation.timeout * 1000;
  for (let attempt = 1;; attempt++) {
    try {
      return await operation.request(send);
    } catch (error) {
      if (!isLocked(error) && !isUnavailable(error)) throw explain(error);
      if (performance.now() > deadline) {
        if (isUnavailable(error)) throw error;
        const message = `The database is locked by another handle, for over ${operation.timeout} s`;
        throw new Error(message, { cause: error });
      }
      await pause(backoff(attempt) * BACKOFF_SCALE, operation.stopped);
      if (operation.stopped.aborted) throw error;
    }
  }
}
