import { classified } from "../core/failure.ts";
import { kindOfErrorReply } from "../core/redis/error_reply.ts";
import { text, textIfExact } from "../core/redis/bytes.ts";
import type { RawArgument, RawCommand, RawReply, RedisStore } from "../core/redis/store.ts";
import { Batcher } from "./batcher.ts";
import { run } from "./commands/method.ts";
import { followCursor } from "./commands/keys.ts";
import { bytesRequest, fitsInPath } from "./direct_requests.ts";
import { subscribe } from "./subscription.ts";
import type { Transport } from "./transport.ts";
import type { UpstashRedisError } from "./upstash_redis_error.ts";

const SCAN_COUNT = "1000";
const TOO_LARGE = /max (request|key|single record) size exceeded|request is too large/;

type PathRequest = Parameters<typeof bytesRequest>;

/** Upstash as the bulk verbs and `copy` see it. They share requests even without `autoPipeline`. */
export function redisStore(transport: Transport, retries: number): RedisStore {
  const batcher = new Batcher(transport, { autoPipeline: true, retries });

  function send(command: RawCommand): Promise<RawReply> {
    const elements = command.map(textIfExact);
    if (elements.every(isText)) {
      return run(batcher, elements, undefined, (reply) => reply as RawReply, true);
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
    keyPrefix: "",
    isUpstash: true,
    send: (command) => send(command).catch(throwClassified),
    route(command) {
      const elements = command.map(textIfExact);
      return elements.every(isText) ? "shared" : asPathRequest(elements) ? "own-request" : "none";
    },
    scan: (glob) => Promise.resolve([pages(glob)]),
    size: () => send(["DBSIZE"]).then(Number),
    subscribe: (channel, signal) => subscribe(transport, channel, { signal }),
  };
}

function throwClassified(error: UpstashRedisError): never {
  if (error.outcomeUnknown) throw classified(error, "outcome-unknown");
  throw classified(
    error,
    TOO_LARGE.test(error.message) ? "too-large" : kindOfErrorReply(error.message),
  );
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
