import { traceWhole } from "../../core/telemetry/bulk.ts";
import type { MessageSelector } from "../database/queue.ts";
import { type QueueOptions, toSelector, workersIn } from "./arguments.ts";

/**
 * Deletes messages by an array of ids, or all that are in one state, and gives their number. That
 * cancels a delayed message. The handler of a running one goes on, and is not tried again. Nothing
 * is written to `keysIfUndelivered`.
 *
 * @throws {TypeError} For a store whose queue is out of reach, such as one from `Deno.openKv`.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { deleteMessages } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await kv.enqueue("remind Ada", { delay: 60_000 });
 * assert.equal(await deleteMessages("delayed", { kv }), 1);
 * ```
 */
export async function deleteMessages(
  messages: MessageSelector,
  options: QueueOptions,
): Promise<number> {
  return await traceWhole(
    "deleteMessages",
    options,
    () => workersIn(options).queue.delete(toSelector(messages)),
  );
}
