import { type AnyClient, close, supervisorOf } from "../connection/supervisor.ts";
import { ownConnection } from "./own_connection.ts";

/** Options of `messages`. */
export interface MessagesOptions {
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
  { signal }: MessagesOptions,
): ValkeySubscription {
  if (channels.length === 0) throw new TypeError("messages: name at least one channel");
  const subscriber = ownConnection(client, signal);
  const supervisor = supervisorOf(subscriber);
  let failure: unknown;

  const inbox = new ReadableStream<ValkeyMessage>({
    start(controller) {
      const enqueue = (channel: string, message: string) =>
        controller.enqueue({ channel, message });
      subscriber.on("message", enqueue);
      subscriber.once("end", () => {
        subscriber.off("message", enqueue);
        if (!supervisor.closed) failure ??= supervisor.failure;
        controller.close();
      });
    },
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
      if (failure) throw failure;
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
