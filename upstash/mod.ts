/**
 * A client of Upstash's REST API, on `fetch`. Values come back as they were stored, the calls of
 * one tick share a request, and no write is sent twice. It needs only `--allow-net`.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startUpstash } from "@scope/kvkit/fixtures";
 *
 * // In production: const redis = UpstashRedis.fromEnv();
 * await using upstash = await startUpstash();
 * const redis = upstash.client;
 *
 * await redis.hset("user:1", { name: "Ada", visits: 0 });
 * await redis.hincrby("user:1", "visits", 1);
 * assert.deepEqual(await redis.hgetall("user:1"), { name: "Ada", visits: "1" });
 * ```
 *
 * @module
 */

export { BulkError, type BulkTally } from "../core/bulk/bulk_error.ts";
export type * from "../redis/types.ts";
export { UpstashRedis } from "./upstash_redis.ts";
export {
  UpstashRedisError,
  type UpstashRedisErrorCode,
  type UpstashRedisErrorOptions,
} from "./upstash_redis_error.ts";
export type { ChannelMessage, SubscribeOptions, Subscription } from "./pubsub/subscription.ts";
export type {
  Argument,
  Command,
  CommandResult,
  Fields,
  OneOrMany,
  Reply,
  RequestSpan,
  UpstashRedisOptions,
  Witness,
} from "./types.ts";
export type { BitField, BitFieldOperation, BitmapCommands, BitRange } from "./commands/bitmaps.ts";
export type { ChannelCommands } from "./commands/channels.ts";
export type { GeoCommands, GeoMatch, GeoPoint, GeoSearchOptions, GeoUnit } from "./commands/geo.ts";
export type { ExpireFields, HashCommands, HashSetOptions } from "./commands/hashes.ts";
export type { HyperLogLogCommands } from "./commands/hyperloglogs.ts";
export type {
  ExpireOptions,
  KeyCommands,
  KeyScanOptions,
  ScanOptions,
  ScanPage,
} from "./commands/keys.ts";
export type {
  ListCommands,
  ListEnd,
  ListPositionOptions,
  PopList,
  PushList,
} from "./commands/lists.ts";
export type { RunScript, ScriptCommands } from "./commands/scripts.ts";
export type { CountCommon, PickMembers, SetCommands, StoreSets } from "./commands/sets.ts";
export type {
  CombineOptions,
  RangeBound,
  RangeOptions,
  ScoredMember,
  SortedSetAddOptions,
  SortedSetCommands,
  StoreCombined,
} from "./commands/sorted_sets.ts";
export type {
  PendingEntry,
  ReadStreamRange,
  StreamBatch,
  StreamCommands,
  StreamEntry,
  TrimOptions,
} from "./commands/streams.ts";
export type { GetExOptions, StringCommands } from "./commands/strings.ts";
