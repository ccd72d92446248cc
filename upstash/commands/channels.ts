import type { Argument, OneOrMany } from "../types.ts";
import { items, method } from "./declare.ts";
import { integer, recordOf, texts } from "./decoders.ts";

/** The publishing commands of `UpstashRedis`. */
export class ChannelCommands {
  /** Publishes a message, and gives how many subscribers it reached. */
  publish: (channel: string, message: Argument) => Promise<number> = method("PUBLISH", integer);

  /** The channels that have subscribers and match a glob. */
  pubsubChannels: (pattern?: string) => Promise<string[]> = method(
    "PUBSUB CHANNELS",
    texts,
    (pattern = "*") => [pattern],
  );

  /** The number of subscribers of each channel. */
  pubsubNumsub: (...channels: OneOrMany<string>[]) => Promise<Record<string, number>> = method(
    "PUBSUB NUMSUB",
    recordOf(integer),
    items,
  );
}
