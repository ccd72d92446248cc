// Looks at the messages of a queue, and changes them.
import { endSpan, failSpan, startSpan, traced, traceWhole } from "../../core/telemetry/bulk.ts";
import {
  MESSAGE_STATES,
  type MessageCounts,
  type MessageSelector,
  type MessageState,
  type StoredMessage,
} from "../database/queue.ts";
import { type QueueOptions, workersIn } from "./arguments.ts";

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
  if (options.state !== undefined && !MESSAGE_STATES.includes(options.state)) {
    throw new TypeError(`A message's state is one of ${MESSAGE_STATES.join(", ")}`);
  }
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

/** A copy, since the caller may change its array meanwhile. */
function toSelector(messages: MessageSelector): MessageSelector {
  if (Array.isArray(messages) && messages.every((id) => typeof id === "string")) {
    return [...messages];
  }
  if (MESSAGE_STATES.some((state) => state === messages)) return messages;
  throw new TypeError(`Expected an array of message ids, or one of ${MESSAGE_STATES.join(", ")}`);
}
