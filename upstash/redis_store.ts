import { classified, type FailureKind } from "../core/failure.ts";
import { kindOfErrorReply } from "../redis/error_reply.ts";
import { text, textIfExact } from "../redis/bytes.ts";
import type {
  RawArgument,
  RawCommand,
  RawReply,
  RedisStore,
  RedisStoreOptions,
} from "../redis/store.ts";
import { sendCommand } from "./commands/declare.ts";
import { raw } from "./commands/decoders.ts";
import { followCursor } from "./commands/keys.ts";
import { Batcher } from "./http/batcher.ts";
import { bytesRequest, fitsInPath } from "./http/rest_request.ts";
import type { Transport } from "./http/transport.ts";
import { StreamSubscriber } from "./pubsub/subscriber.ts";
import type { UpstashRedisError } from "./upstash_redis_error.ts";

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
