import { backoff, type RetryPolicy } from "../../../core/retry.ts";
import { isLocked } from "../../database/errors.ts";

/** SQLite answers on this thread, which timers, signals and the app need too. */
export function nextTurn(): Promise<void> {
  return globalThis.process.getBuiltinModule("node:timers/promises").setImmediate();
}

/** A file's lock is free only for moments between another writer's commits, so waits stay short. */
export const WHILE_LOCKED: RetryPolicy = {
  when: isLocked,
  forMs: 30_000,
  waitMs: (tries) => backoff(tries) / 100,
};
