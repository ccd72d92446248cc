import type { Subscriber, SubscriberEvents } from "../../redis/store.ts";
import type { Transport } from "../http/transport.ts";
import { openEventStream } from "./event_stream.ts";

/**
 * One event stream for any number of channels, whose names have no comma. A stream cannot be given
 * more channels, so for several it listens to all that start as they do.
 */
export class StreamSubscriber implements Subscriber {
  readonly #transport: Transport;
  readonly #events: SubscriberEvents;
  readonly #channels = new Set<string>();
  /** What the stream hears: one channel, or with `isPrefix` all that start with `name`. */
  #heard?: { name: string; isPrefix: boolean };
  #isConfirmed = false;
  #connection = new AbortController();
  #relaying = Promise.resolve();

  constructor(transport: Transport, events: SubscriberEvents) {
    this.#transport = transport;
    this.#events = events;
  }

  add(channel: string): void {
    this.#channels.add(channel);
    const heard = this.#heard;
    if (heard?.isPrefix ? channel.startsWith(heard.name) : channel === heard?.name) {
      if (this.#isConfirmed) this.#events.onSubscribed(channel);
      return;
    }
    const name = heard ? plainPrefix(heard.name, channel) : channel;
    const isPrefix = heard !== undefined;
    this.#heard = { name, isPrefix };
    this.#isConfirmed = false;
    this.#connection.abort();
    const connection = this.#connection = new AbortController();
    this.#relaying = this.#relaying.then(() => this.#relay(name, isPrefix, connection)).catch(
      () => {
        if (!connection.signal.aborted) this.#events.onLost();
      },
    );
  }

  delete(channel: string): void {
    this.#channels.delete(channel);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#connection.abort();
    await this.#relaying;
  }

  async #relay(name: string, isPrefix: boolean, connection: AbortController): Promise<void> {
    connection.signal.throwIfAborted();
    const { next, messageStart } = isPrefix
      ? await openEventStream(this.#transport, "psubscribe", `${name}*`, connection)
      : await openEventStream(this.#transport, "subscribe", name, connection);
    this.#isConfirmed = !connection.signal.aborted;
    for (const channel of this.#channels) this.#events.onSubscribed(channel);
    while (true) {
      const event = await next();
      if (!event.startsWith(messageStart)) continue;
      const rest = event.slice(messageStart.length);
      const [channel, message] = isPrefix ? rest.split(/,(.*)/s) : [name, rest];
      if (this.#channels.has(channel)) this.#events.onMessage(channel, message);
    }
  }
}

/** What both start with, up to the first character that is special in a pattern. */
function plainPrefix(a: string, b: string): string {
  let length = 0;
  while (length < a.length && a[length] === b[length] && !"*?[\\".includes(a[length])) length++;
  return a.slice(0, length);
}
