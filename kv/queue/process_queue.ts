import { checkOptions } from "../../core/arguments.ts";
import type { ProcessResult, QueueHandler } from "../database/queue_worker.ts";
import { type QueueOptions, workersIn } from "./arguments.ts";

/** Options of {@linkcode processQueue}. */
export interface ProcessQueueOptions extends QueueOptions {
  /** Once it aborts no more messages are taken, and the call resolves when its handlers have ended. */
  signal?: AbortSignal;
}

/**
 * Gives `handler` the messages that are due, as `listenQueue` does, and resolves when none is left.
 * Call it from `Deno.cron` where no process keeps running. Several instances can run it at once.
 * A handler's failure goes to `onError`, and a later call tries that message again.
 *
 * @throws {TypeError} For a store whose queue is out of reach, such as one from `Deno.openKv`.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { processQueue } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await kv.enqueue("Ada");
 * const result = await processQueue((name: string) => kv.set(["greeted", name], true), { kv });
 * assert.deepEqual(result, { succeeded: 1, failed: 0 });
 * ```
 */
export async function processQueue<Value = unknown>(
  handler: QueueHandler<Value>,
  options: ProcessQueueOptions,
): Promise<ProcessResult> {
  const workers = workersIn(options, ["signal"]);
  checkOptions({ signal: options.signal });
  return await workers.process(handler as QueueHandler, options.signal);
}
