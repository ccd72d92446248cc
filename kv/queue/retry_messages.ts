import { traceWhole } from "../../core/telemetry/bulk.ts";
import type { MessageSelector } from "../database/queue.ts";
import { type QueueOptions, toSelector, workersIn } from "./arguments.ts";

/**
 * Makes messages due now: a failed one with all of its tries again, and a delayed one ahead of its
 * time. It takes an array of ids, "failed" or "delayed", and gives the number that it made due.
 * Other messages are left alone, and so are the keys that a failure wrote.
 *
 * @throws {TypeError} For another state, and for a store whose queue is out of reach.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { retryMessages } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await kv.enqueue("remind Ada", { delay: 60_000 });
 * assert.equal(await retryMessages("delayed", { kv }), 1);
 * ```
 */
export async function retryMessages(
  messages: MessageSelector,
  options: QueueOptions,
): Promise<number> {
  if (messages === "waiting" || messages === "running") {
    throw new TypeError(`Only failed and delayed messages can be retried, not ${messages} ones`);
  }
  return await traceWhole(
    "retryMessages",
    options,
    () => workersIn(options).queue.retry(toSelector(messages)),
  );
}
