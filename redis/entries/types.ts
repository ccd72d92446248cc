import type { BulkOptions } from "../../core/bulk/types.ts";

/** Text as it is, or other bytes in base64. */
export type RedisText = string | { base64: string };

/**
 * The content of a key, as an export spells it. A string is its text. A list or a set is an array of
 * its elements. A hash is an array of `[field, value, expiresAt?]`, a sorted set of
 * `[member, score]`, and a stream of `[id, field, value, …]`.
 */
export type RedisContent = RedisText | RedisText[] | (RedisText | number)[][];

/** One whole key, as a line of an export has it. It survives `JSON.stringify`. */
export interface RedisEntry {
  /** Its name, without the client's `keyPrefix`. */
  key: RedisText;
  /** Its type. */
  type: "string" | "hash" | "list" | "set" | "zset" | "stream";
  /** Its content. */
  value: RedisContent;
  /** Unix time in milliseconds, if it expires. */
  expiresAt?: number;
  /** A stream's last id and consumer groups. */
  stream?: object;
}

/** The start of a key, which costs the same to read however large the key is. */
export interface RedisPreview {
  /** Its name, without the client's `keyPrefix`. */
  key: RedisText;
  /** Its type, which may be a module's. */
  type: string;
  /** A string's first 200 bytes, or up to five elements. Absent if the key cannot be read. */
  value?: RedisContent;
  /** How many elements it has, unless it is a string. */
  length?: number;
  /** Unix time in milliseconds, if it expires. */
  expiresAt?: number;
}

/** Options of a client's `listEntries`. */
export interface RedisListOptions<Values = "whole" | "start" | "none"> extends BulkOptions {
  /**
   * How much of each key to read. With "none", the scan is all that it costs.
   * @default {"whole"}
   */
  values?: Values;
  /** Stop after this many. */
  limit?: number;
}
