import type { EventSourceMessage } from "eventsource-parser";
import { fitsInPath } from "./direct_requests.ts";
import type { Transport } from "./transport.ts";
import type { OneOrMany } from "./types.ts";
import { invalidRequest, UpstashRedisError } from "./upstash_redis_error.ts";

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

  async function relay(channel: string, events: Events) {
    const prefix = `message,${channel},`;
    while (true) {
      const data = await nextEvent(events);
      if (data.startsWith(prefix)) {
        await writer.write({ channel, message: data.slice(prefix.length) });
      } else if (data.startsWith("message,")) throw malformed("a message of another channel");
    }
  }

  const opened = names.map((channel, index) => open(transport, channel, connections[index]));
  const relays = opened.map((opening, index) =>
    opening.then((events) => relay(names[index], events)).catch((error) =>
      stop(error instanceof UpstashRedisError ? error : transport.networkError(error))
    )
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

type Events = AsyncGenerator<string, void>;

function checkedChannels(channels: OneOrMany<string>): string[] {
  const names = [...new Set([channels].flat())];
  if (names.length === 0) throw invalidRequest("subscribe needs at least one channel");
  for (const [position, name] of names.entries()) {
    if (typeof name !== "string" || !fitsInPath(name) || /[\r\n]/.test(name)) {
      throw invalidRequest(
        `The channel at position ${position} must be a string that fits in a URL path and on one ` +
          'line: not empty, "." or "..", and at most 2,000 characters when escaped',
      );
    }
  }
  return names;
}

function open(transport: Transport, channel: string, abort: AbortController): Promise<Events> {
  return transport.listen(`/subscribe/${encodeURIComponent(channel)}`, abort, async (body) => {
    const events = readEvents(body, abort.signal);
    if ((await nextEvent(events)).startsWith(`subscribe,${channel},`)) return events;
    throw malformed("no confirmation of the subscription");
  });
}

async function nextEvent(events: Events): Promise<string> {
  const { done, value } = await events.next();
  if (done) throw new Error("the server ended the subscription");
  return value;
}

async function* readEvents(
  body: ReadableStream<Uint8Array<ArrayBuffer>>,
  signal: AbortSignal,
): Events {
  const reader = body.getReader();
  // Deno's fetch can lose track of its signal once the Response has been garbage-collected.
  const cancel = () => void reader.cancel().catch(() => {});
  if (signal.aborted) cancel();
  else signal.addEventListener("abort", cancel);
  // Loaded here so that programs that never subscribe do not pay for it.
  const { createParser } = await import("eventsource-parser");
  const parsed: (EventSourceMessage | Error)[] = [];
  const keep = (item: EventSourceMessage | Error) => void parsed.push(item);
  const parser = createParser({ onEvent: keep, onError: keep });
  const decoder = new TextDecoder();
  for (let chunk; !(chunk = await reader.read()).done;) {
    parser.feed(decoder.decode(chunk.value, { stream: true }));
    for (const item of parsed.splice(0)) {
      // Skipping a stray line could pass off part of a message as the whole.
      if (item instanceof Error) throw malformed("a line that is not part of an event");
      yield item.data;
    }
  }
}

function malformed(found: string): UpstashRedisError {
  return new UpstashRedisError("INVALID_RESPONSE", `The event stream holds ${found}`);
}
