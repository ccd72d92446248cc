import { endSpan, failSpan, startSpan, traced } from "../../core/telemetry/bulk.ts";
import type { MessageState, StoredMessage } from "../database/queue.ts";
import { checkState, type QueueOptions, workersIn } from "./arguments.ts";

/** Options of {@linkcode listMessages}. */
export interface ListMessagesOptions extends QueueOptions {
  /** Only the messages in this state. */
  state?: MessageState;
}

/** A message in a queue. */
export interface QueueMessage<Value = unknown> {
  /** For {@linkcode retryMessages} and {@linkcode deleteMessages}. */
  id: string;
  /** What was enqueued. Undefined if only Deno can read it: a CryptoKey or a Blob, in a file. */
  value: Value;
  /** Where it stands. */
  state: MessageState;
  /** Unix time in milliseconds. For a running message when its lease ends, for a failed one when it failed. */
  dueAt: number;
  /** How often it has failed. In a file, failures under a handle from `Deno.openKv` leave no trace. */
  failures: number;
  /** The name and message of its last error, up to 500 characters. */
  error?: string;
}

/**
 * Streams the messages of a queue, and disturbs no delivery. A file is listed as it was at one
 * instant. On a server, a message that changes state meanwhile may come twice, or not at all.
 *
 * @throws {TypeError} For a store whose queue is out of reach, such as one from `Deno.openKv`.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { listMessages } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await kv.enqueue("remind Ada", { delay: 60_000 });
 * const [message] = await Array.fromAsync(listMessages({ kv, state: "delayed" }));
 * assert.equal(message.value, "remind Ada");
 * ```
 */
export async function* listMessages<Value = unknown>(
  options: ListMessagesOptions,
): AsyncGenerator<QueueMessage<Value>, void, undefined> {
  const { queue } = workersIn(options, ["state"]);
  if (options.state !== undefined) checkState(options.state);
  const { messageValue } = await import("../database/to_entry.ts");
  const span = startSpan(traced("listMessages", options));
  let listed = 0;
  try {
    for await (const page of queue.list(options.state)) {
      listed += page.length;
      for (const message of page) {
        yield toQueueMessage(message, messageValue) as QueueMessage<Value>;
      }
    }
  } catch (error) {
    failSpan(span, error, listed);
    throw error;
  } finally {
    endSpan(span, listed);
  }
}

function toQueueMessage(stored: StoredMessage, valueOf: (stored: StoredMessage) => unknown) {
  const { id, state, dueAt, failures, error } = stored;
  const message: QueueMessage = { id, value: undefined, state, dueAt, failures };
  if (error !== undefined) message.error = error;
  try {
    message.value = valueOf(stored);
  } catch {
    // The message is listed without its value, so that it can be found and deleted.
  }
  return message;
}
