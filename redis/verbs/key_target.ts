import { text } from "../bytes.ts";
import type { Job } from "../../core/bulk/batch.ts";
import type { Target } from "../../core/bulk/scheduler.ts";
import { allOnceSettled } from "../../core/all_once_settled.ts";
import { isAboutKeys, kindOf } from "../../core/failure.ts";
import { PART_BYTES } from "../key/key.ts";
import type { RedisOperation } from "../outcome.ts";
import type { RawArgument, RedisStore } from "../store.ts";

/**
 * A target that sends a batch as one multi-key command where `canJoin` allows it, and otherwise, as
 * always on a cluster or sharded proxy, as a command for each key.
 */
export function keyTarget<J extends Job<string>>(
  store: RedisStore,
  operation: RedisOperation,
  send: (jobs: J[]) => Promise<void>,
  canJoin: (job: J) => boolean = () => true,
): Target<J> {
  let isSharded = store.isCluster;
  return {
    limits: { count: 1000, bytes: PART_BYTES, keyBytes: Infinity },
    async send(jobs) {
      const groups = !isSharded && jobs.every(canJoin) ? [jobs] : jobs.map((job) => [job]);
      const [turnedDown] = await allOnceSettled(
        groups.map((group) =>
          send(group).catch((reason) => {
            if (kindOf(reason) === "cross-slot") isSharded = true;
            else if (!isAboutKeys(reason)) throw reason;
            if (group.length > 1) return { jobs: group, reason };
            operation.fail(group[0].key, reason);
          })
        ),
      );
      return turnedDown;
    },
  };
}

/** The name that the server knows a caller's key by. */
export function fullName(store: RedisStore, key: string): string {
  if (typeof key !== "string") throw new TypeError(`A key must be a string, not ${typeof key}`);
  return store.keyPrefix + wellFormed(key);
}

export function wellFormed(text: string): string {
  if (!text.isWellFormed()) throw new TypeError("UTF-8 cannot carry half a surrogate pair");
  return text;
}

/** A key that SCAN found, as the caller would spell it. */
export function shortName(store: RedisStore, name: RawArgument): string {
  return text(name).slice(store.keyPrefix.length);
}
