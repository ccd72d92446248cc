import { text, textIfExact } from "../bulk/redis/bytes.ts";
import type { Argument, Command, RedisStore, Reply } from "../bulk/redis/store.ts";
import { Batcher } from "./batcher.ts";
import { run } from "./commands/declare.ts";
import { followCursor } from "./commands/keys.ts";
import { bytesRequest, fitsInPath } from "./direct_requests.ts";
import type { Transport } from "./transport.ts";

const SCAN_COUNT = "1000";

type PathRequest = Parameters<typeof bytesRequest>;

/** Upstash as the bulk verbs and `copy` see it. They share requests even without `autoPipeline`. */
export function redisStore(transport: Transport, retries: number): RedisStore {
  const batcher = new Batcher(transport, { autoPipeline: true, retries });

  function send(command: Command): Promise<Reply> {
    const elements = command.map(textIfExact);
    if (elements.every(isText)) {
      return run(batcher, elements, undefined, (reply) => reply as Reply, true);
    }
    const request = { ...bytesRequest(...asPathRequest(elements)!), bytes: true };
    return batcher.inTurn(() => transport.send(request)).then(([{ result }]) => result as Reply);
  }

  /** A scan's items are whole pages here. */
  const pages = (glob: string) =>
    followCursor(async (cursor) => {
      const reply = await send(["SCAN", cursor, "MATCH", glob, "COUNT", SCAN_COUNT]);
      const [next, keys] = reply as [Reply, Uint8Array[]];
      return [text(next), [keys]];
    });

  return {
    keyPrefix: "",
    send,
    route(command) {
      const elements = command.map(textIfExact);
      return elements.every(isText) ? "shared" : asPathRequest(elements) ? "own-request" : "none";
    },
    scan: (glob) => Promise.resolve([pages(glob)]),
    size: () => send(["DBSIZE"]).then(Number),
  };
}

function isText(argument: Argument): argument is string {
  return typeof argument === "string";
}

/** Upstash documents one way in for other bytes: as the body that follows a command in the path. */
function asPathRequest(elements: Argument[]): PathRequest | undefined {
  const before = elements.slice(0, -1);
  if (before.every(isText) && before.every(fitsInPath)) {
    return [before, elements.at(-1) as Uint8Array];
  }
}
