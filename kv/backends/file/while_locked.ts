import { backoff, type RetryPolicy } from "../../../core/retry.ts";
import { isLocked } from "../../database/errors.ts";

/** A file's lock is free only for moments between another writer's commits, so waits stay short. */
export const WHILE_LOCKED: RetryPolicy = {
  when: isLocked,
  forMs: 30_000,
  waitMs: (tries) => backoff(tries) / 100,
};
