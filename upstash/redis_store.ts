import { classified, type FailureKind } from "../core/failure.ts";
import { kindOfErrorReply } from "../redis/error_reply.ts";
import { text, textIfExact } from "../redis/bytes.ts";
import type {
  RawArgument,
  RawCommand,
  RawReply,
  RedisStore,
  RedisStoreOptions,
  Subscriber,
  SubscriberEvents,
} from "../redis/store.ts";
import { sendCommand } from "./commands/declare.ts";
import { raw } from "./commands/decoders.ts";
import { followCursor } from "./commands/keys.ts";
import { Batcher } from "./http/batcher.ts";
import { bytesRequest, fitsInPath } from "./http/rest_request.ts";
import type { Transport } from "./http/transport.ts";
import type { UpstashRedisError } from "./upstash_redis_error.ts";
import { openEventStream } from "./pubsub/event_stream.ts";

const SCAN_COUNT = "1000";
const TOO_LARGE = /request is too large/;

type PathRequest = Parameters<typeof bytesRequest>;

/** Upstash as the bulk verbs and `copy` see it. They share requests even without `autoPipeline`. */
export function redisStore(ofClient: Transport, { timeout }: RedisStoreOptions): RedisStore {
  const transport = timeout === undefined ? ofClient : ofClient.withTimeout(timeout);
  const batcher = new Batcher(transport, { autoPipeline: true });

  function send(command: RawCommand): Promise<RawReply> {
    const elements = command.map(textIfExact);
    if (elements.every(isText)) {
      return sendCommand(batcher, elements, raw<RawReply>, { bytes: true });
    }
    const request = { ...bytesRequest(...asPathRequest(elements)!), bytes: true };
    return batcher.inTurn(() => transport.send(request)).then(([{ result }]) => result as RawReply);
  }

  /** A scan's items are whole pages here. */
  const pages = (glob: string) =>
    followCursor(async (cursor) => {
      const reply = await send(["SCAN", cursor, "MATCH", glob, "COUNT", SCAN_COUNT]);
      const [next, keys] = reply as [RawReply, Uint8Array[]];
      return [text(next), [keys]];
    });

  return {
    client: transport.session,
    url: `upstash://${transport.settings.host}`,
    keyPrefix: "",
    isCluster: false,
    isUpstash: true,
    isRest: true,
    send: (command) => send(command).catch(throwClassified),
    route(command) {
      const elements = command.map(textIfExact);
      return elements.every(isText) ? "shared" : asPathRequest(elements) ? "own-request" : "none";
    },
    scan: pages,
    async *size() {
      yield [Number(await send(["DBSIZE"]))];
    },
    openSubscriber: (events) => new StreamSubscriber(transport, events),
  };
}

function throwClassified(error: UpstashRedisError): never {
  throw classified(error, failureKind(error));
}

function failureKind({ outcomeUnknown, code, message }: UpstashRedisError): FailureKind {
  if (outcomeUnknown) return "outcome-unknown";
  // Only these are the database's own words. A gateway's "not available" is about no command.
  if (code !== "COMMAND_FAILED") return "fault";
  return TOO_LARGE.test(message) ? "too-large" : kindOfErrorReply(message);
}

function isText(argument: RawArgument): argument is string {
  return typeof argument === "string";
}

/** Upstash documents one way in for other bytes: as the body that follows a command in the path. */
function asPathRequest(elements: RawArgument[]): PathRequest | undefined {
  const before = elements.slice(0, -1);
  if (before.every(isText) && before.every(fitsInPath)) {
    return [before, elements.at(-1) as Uint8Array];
  }
}

/**
 * One event stream for any number of channels, whose names have no comma. A stream cannot be given
 * more channels, so for several it listens to all that start as they do.
 */
class StreamSubscriber implements Subscriber {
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
