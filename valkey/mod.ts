/**
 * A Valkey and Redis client: all of iovalkey, with bytes sent as bytes, no write run twice, exact
 * integers, errors that name their cause, `await using` and async iterators.
 *
 * ```ts
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { Valkey } from "@scope/kvkit/valkey";
 * import assert from "node:assert/strict";
 *
 * await using server = await startValkey();
 * await using valkey = new Valkey(server.url);
 * await valkey.set("avatar", new Uint8Array([255, 0, 1]));
 * assert.deepEqual([...(await valkey.getBuffer("avatar"))!], [255, 0, 1]);
 * ```
 *
 * @module
 */
export { BulkError, type BulkTally } from "../core/bulk/bulk_error.ts";
export type * from "../redis/types.ts";
export {
  Cluster,
  type ClusterNode,
  type ClusterOptions,
  Valkey,
  Valkey as default,
  Valkey as Redis,
  type ValkeyClient,
  type ValkeyOptions,
  type ValkeyOptions as RedisOptions,
} from "./clients.ts";
export {
  ConnectionError,
  OutcomeUnknownError,
  ReplyError,
  SlowConsumerError,
  UnsafeIntegerError,
} from "./errors.ts";
export type { Bytes } from "./commands/sendable.ts";
export type { NewerCommands } from "./commands/newer_commands.ts";
export type { BytesCommands, PipelineMethods, ValkeyPipeline } from "./commands/bytes_commands.ts";
export type { Credentials, CredentialsOptions } from "./connection/credentials.ts";
export type { TelemetryOptions } from "./telemetry.ts";
export type { CommonMethods, SetJsonOptions } from "./common_methods.ts";
export type { MessagesOptions, ValkeyMessage, ValkeySubscription } from "./iterators/messages.ts";
export type { ReadStreamOptions, ValkeyStreamEntry } from "./iterators/read_stream.ts";
export type { ScanKeysOptions } from "./iterators/scan_keys.ts";
