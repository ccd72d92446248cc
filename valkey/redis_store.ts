import { Buffer } from "node:buffer";
import calculateSlot from "cluster-key-slot";
import { classified } from "../core/failure.ts";
import { kindOfErrorReply } from "../core/redis/error_reply.ts";
import type { RawArgument, RawReply, RedisStore } from "../core/redis/store.ts";
import { CheckedCommand } from "./checked_command.ts";
import type { ValkeyClient } from "./common_methods.ts";
import { masterNodes } from "./iterators/master_nodes.ts";
import { scanNode } from "./iterators/scan_keys.ts";

const SCAN_COUNT = 1000;

/** A client or cluster as the bulk verbs and `copy` see it. */
export function redisStore(client: ValkeyClient): RedisStore {
  return {
    keyPrefix: String(client.options.keyPrefix ?? ""),
    slotTag: client.isCluster ? slotTag : undefined,
    isUpstash: false,
    send(command) {
      // Built here, because `call` would add the keyPrefix to keys that have it.
      const args = command.slice(1) as string[];
      const checked = new CheckedCommand(command[0].toLowerCase(), args, { replyEncoding: null });
      // In capitals it has no reply transformer, which would make HGETALL's bytes an object's keys.
      checked.spelling = command[0];
      return (client.sendCommand(checked) as Promise<RawReply>).catch(throwClassified);
    },
    route: () => "shared",
    async scan(glob) {
      const nodes = await masterNodes(client);
      return nodes.map((node) => scanNode(node, ["MATCH", glob, "COUNT", SCAN_COUNT]));
    },
    async size() {
      const sizes = await Promise.all((await masterNodes(client)).map((node) => node.dbsize()));
      return sizes.reduce((sum, size) => sum + Number(size), 0);
    },
    subscribe: (channel, signal) => client.messages(channel, { signal }),
  };
}

function throwClassified(error: Error & { outcomeUnknown?: boolean }): never {
  throw classified(
    error,
    error.outcomeUnknown ? "outcome-unknown" : kindOfErrorReply(error.message),
  );
}

const tagOfSlot: string[] = [];
let tagsTried = 0;

/** A key's own name may not do as a tag, as when it holds a brace, so short tags are tried in turn. */
function slotTag(key: RawArgument): string {
  const slot = calculateSlot(Buffer.from(key as Uint8Array));
  while (tagOfSlot[slot] === undefined) {
    const tag = (tagsTried++).toString(36);
    tagOfSlot[calculateSlot(tag)] ??= tag;
  }
  return tagOfSlot[slot];
}
