import type { EventEmitter } from "node:events";
import { checkFields } from "../../core/arguments.ts";
import { type AnyClient, close, supervisorOf } from "../connection/supervisor.ts";
import { SlowConsumerError } from "../errors.ts";
import { ownConnection } from "./own_connection.ts";

/** What a Valkey server itself holds for a slow subscriber. */
const MAX_BUFFERED = 32 * 1024 * 1024;
/** About what holding a message costs beside its text. */
const MESSAGE_OVERHEAD = 128;

/** Options of `messages`. */
export interface MessagesOptions {
  /**
   * About how many bytes of messages may wait for the loop. Past that, the loop gets those that
   * wait and then throws a `SlowConsumerError`.
   * @default {33554432}
   */
  maxBuffered?: number;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
}

/** One published message. */
export interface ValkeyMessage {
  /** The channel that it was published to. */
  channel: string;
  /** Its text. */
  message: string;
}

/** The messages of some channels. `break` and `await using` close its connection. */
export interface ValkeySubscription
  extends AsyncIterableIterator<ValkeyMessage, void>, AsyncDisposable {
  /** Resolves once the server has confirmed every channel, or the subscription was closed. */
  readonly ready: Promise<void>;
  /** Ends the subscription and closes its connection. */
  close(): Promise<void>;
}

export function messages(
  client: AnyClient,
  channels: string[],
  options: MessagesOptions,
): ValkeySubscription {
  checkFields(options, ["maxBuffered", "signal"], "option");
  const { maxBuffered = MAX_BUFFERED, signal } = options;
  if (typeof maxBuffered !== "number" || !(maxBuffered > 0)) {
    throw new TypeError("messages: maxBuffered must be a number of bytes above 0");
  }
  if (channels.length === 0) throw new TypeError("messages: name at least one channel");
  const subscriber = ownConnection(client, signal);
  const events: EventEmitter = subscriber;
  const supervisor = supervisorOf(subscriber);
  let failure: unknown;

  const inbox = new ReadableStream<ValkeyMessage>({
    start(controller) {
      const endWith = (error?: Error) => {
        events.off("message", enqueue).off("end", onEnd);
        supervisor.onMessagesLost = undefined;
        failure ??= error;
        controller.close();
      };
      const onEnd = () => endWith(supervisor.closed ? undefined : supervisor.failure);
      const giveUp = supervisor.onMessagesLost = (error) => {
        subscriber.unsubscribe().catch(() => {});
        endWith(error);
      };
      const enqueue = (channel: string, message: string) => {
        if (controller.desiredSize! > 0) return controller.enqueue({ channel, message });
        // To stop reading instead would make the server drop the connection, and messages, unseen.
        const text = `messages: the loop fell more than ${maxBuffered} bytes behind, so later ` +
          "messages were not received. Take them faster, raise maxBuffered, or use a stream.";
        giveUp(new SlowConsumerError(text));
      };
      events.on("message", enqueue).once("end", onEnd);
    },
  }, {
    highWaterMark: maxBuffered,
    size: ({ channel, message }) => channel.length + message.length + MESSAGE_OVERHEAD,
  }).getReader();

  const ready = subscriber.subscribe(...channels).then(() => {}, (error) => {
    if (supervisor.closed) return;
    failure = error;
    subscriber.disconnect();
    throw error;
  });
  // The loop reports the failure to those who do not await `ready`.
  ready.catch(() => {});

  const subscription: ValkeySubscription = {
    ready,
    async next() {
      const { value } = await inbox.read();
      if (value && !supervisor.closed) return { done: false, value };
      await close(subscriber);
      // A loop that was told to stop has missed nothing that it wanted.
      if (failure && !value) throw failure;
      return { done: true, value: undefined };
    },
    async return() {
      await close(subscriber);
      return { done: true, value: undefined };
    },
    close: () => close(subscriber),
    [Symbol.asyncIterator]: () => subscription,
    [Symbol.asyncDispose]: () => close(subscriber),
  };
  return subscription;
}
