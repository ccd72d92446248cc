import { traceWhole } from "../../core/telemetry/bulk.ts";
import type { MessageCounts } from "../database/queue.ts";
import { type QueueOptions, workersIn } from "./arguments.ts";

/**
 * Counts the messages of a queue, by state.
 *
 * @throws {TypeError} For a store whose queue is out of reach, such as one from `Deno.openKv`.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { countMessages } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await kv.enqueue("remind Ada", { delay: 60_000 });
 * assert.deepEqual(await countMessages({ kv }), { waiting: 0, delayed: 1, running: 0, failed: 0 });
 * ```
 */
export async function countMessages(options: QueueOptions): Promise<MessageCounts> {
  return await traceWhole("countMessages", options, () => workersIn(options).queue.count());
}
