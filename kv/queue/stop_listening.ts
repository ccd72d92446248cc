import { type QueueOptions, workersIn } from "./arguments.ts";

/** Options of {@linkcode stopListening}. */
export interface StopListeningOptions extends QueueOptions {
  /**
   * Seconds that running handlers get to finish. Deno Deploy ends an app 5 seconds after SIGINT.
   * @default {30}
   */
  timeout?: number;
}

/**
 * Stops every `listenQueue` and `processQueue` of this handle, which stays open. They take no more
 * messages, and running handlers may finish. At the timeout, the messages of those that have not go
 * back to the queue at once, with no failure counted. It gives the number of these.
 *
 * If the server does not answer, it resolves a second after the timeout.
 *
 * @throws {TypeError} For a store whose queue is out of reach, such as one from `Deno.openKv`.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { stopListening } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * const listening = kv.listenQueue((job) => console.log(job));
 * assert.deepEqual(await stopListening({ kv, timeout: 4 }), { unfinished: 0 });
 * await listening;
 * ```
 */
export async function stopListening(
  options: StopListeningOptions,
): Promise<{ unfinished: number }> {
  const workers = workersIn(options, ["timeout"]);
  const { timeout = 30 } = options;
  if (typeof timeout !== "number" || !(timeout >= 0)) {
    throw new TypeError("timeout must be a number of seconds, 0 or more");
  }
  return { unfinished: await workers.stop(timeout * 1000) };
}
