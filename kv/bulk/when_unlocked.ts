import { retry, shortBackoff } from "../../core/retry.ts";
import { explain, isLocked, isUnavailable } from "../database/errors.ts";
import type { KvOperation } from "./options.ts";

/**
 * Sends a read or a commit as a request of `operation`, and again while another handle has the
 * file locked or a remote is unavailable, for up to the timeout.
 */
export function whenUnlocked<Reply>(
  operation: KvOperation,
  send: () => Promise<Reply>,
): Promise<Reply> {
  const { timeout, stopped } = operation;
  return retry(() => operation.request(send), {
    when: (error) => isLocked(error) || isUnavailable(error),
    forMs: timeout * 1000,
    signal: stopped,
    waitMs: shortBackoff,
    giveUp: (cause) =>
      isUnavailable(cause) || stopped.aborted
        ? cause
        : new Error(`The database is locked by another handle, for over ${timeout} s`, { cause }),
  }).catch((error) => Promise.reject(explain(error)));
}
