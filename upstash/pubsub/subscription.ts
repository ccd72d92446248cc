import type { Transport } from "../http/transport.ts";
import type { OneOrMany } from "../types.ts";
import { invalidRequest } from "../upstash_redis_error.ts";
import { checkChannel, type EventStream, malformed, openEventStream } from "./event_stream.ts";

/** A published message. */
export interface ChannelMessage {
  /** The channel it was published to. */
  channel: string;
  /** Its text. */
  message: string;
}

/** Options of `subscribe`. */
export interface SubscribeOptions {
  /** Ends the subscription, and with it the loop, without an error. */
  signal?: AbortSignal;
}

/**
 * The messages of some channels. It ends on `break`, abort, `close()` or `await using`. A lost
 * connection throws NETWORK, since whatever is published meanwhile is missed.
 */
export interface Subscription extends AsyncIterable<ChannelMessage>, AsyncDisposable {
  /** Resolves once the server has confirmed every channel, or the subscription was closed. */
  readonly ready: Promise<void>;
  /** Ends the subscription and releases its connections. */
  close(): Promise<void>;
}

/** Subscribes at once. Each channel has a stream of its own, the only form Upstash documents. */
export function subscribe(
  transport: Transport,
  channels: OneOrMany<string>,
  options?: SubscribeOptions,
): Subscription {
  const names = checkedChannels(channels);
  const signal = options?.signal;
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw invalidRequest("signal must be an AbortSignal");
  }
  const connections = names.map(() => new AbortController());
  // Unread messages wait in the connections, not in memory: a write resolves when it is read.
  const { readable, writable } = new TransformStream<ChannelMessage, ChannelMessage>();
  const reader = readable.getReader();
  const writer = writable.getWriter();
  let stopped = false;
  let failure: unknown;

  function stop(error?: unknown) {
    if (stopped) return;
    stopped = true;
    failure = error;
    signal?.removeEventListener("abort", close);
    for (const connection of connections) connection.abort();
    reader.cancel();
  }

  async function close() {
    stop();
    await Promise.all(relays);
  }

  async function relay(channel: string, { messageStart, next }: EventStream) {
    while (true) {
      const event = await next();
      if (event.startsWith(messageStart)) {
        await writer.write({ channel, message: event.slice(messageStart.length) });
      } else if (event.startsWith("message,")) throw malformed("a message of another channel");
    }
  }

  const opened = names.map((channel, index) =>
    openEventStream(transport, "subscribe", channel, connections[index])
  );
  const relays = opened.map((opening, index) =>
    opening.then((stream) => relay(names[index], stream)).catch(stop)
  );
  const ready = Promise.all(opened).then(() => {}, async () => {
    await Promise.all(relays);
    if (failure) throw failure;
  });
  // The loop reports the same failure, so nobody has to await `ready`.
  ready.catch(() => {});
  if (signal?.aborted) stop();
  else signal?.addEventListener("abort", close);

  return {
    ready,
    close,
    [Symbol.asyncDispose]: close,
    async *[Symbol.asyncIterator]() {
      try {
        for (let next; !(next = await reader.read()).done;) yield next.value;
      } finally {
        await close();
      }
      if (failure) throw failure;
    },
  };
}

function checkedChannels(channels: OneOrMany<string>): string[] {
  const names = [...new Set([channels].flat())];
  if (names.length === 0) throw invalidRequest("subscribe needs at least one channel");
  names.forEach(checkChannel);
  return names;
}
