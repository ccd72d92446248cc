import { choice, flag, NX_XX, type Option, optionsOf } from "../../core/option_words.ts";
import type { Argument, OneOrMany } from "../types.ts";
import { counted, GT_LT, items, keyAndCount, keyAndItems, method } from "./declare.ts";
import {
  array,
  arrayOf,
  float,
  integer,
  oneOrArrayOf,
  orNull,
  pairsOf,
  text,
  texts,
} from "./decoders.ts";
import { pageOf, scanArguments, type ScanOptions, type ScanPage } from "./keys.ts";
import { countOption } from "./lists.ts";
import { type CountCommon, keysAndLimit, type PickMembers } from "./sets.ts";

/** A member of a sorted set, with its score. */
export interface ScoredMember<Member = string> {
  /** The member. */
  member: Member;
  /** Its score, which may be infinite. */
  score: number;
}

/** An end of a range: a rank, a score, or Redis's text for one, such as `"(5"` or `"[a"`. */
export type RangeBound = number | string;

/** Options of `zadd`. */
export interface SortedSetAddOptions {
  /** Only adds new members. */
  nx?: boolean;
  /** Only updates members that exist. */
  xx?: boolean;
  /** Only raises scores. */
  gt?: boolean;
  /** Only lowers scores. */
  lt?: boolean;
  /** Counts changed members as well as new ones. */
  ch?: boolean;
}

/** Options of `zrange` and `zrangestore`. */
export interface RangeOptions {
  /** The bounds are scores. */
  byScore?: boolean;
  /** The bounds are members. */
  byLex?: boolean;
  /** From high to low. With `byScore` or `byLex`, the high bound then comes first. */
  rev?: boolean;
  /** With `byScore` or `byLex`, skips `offset` members and takes `count`. */
  limit?: { offset: number; count: number };
}

/** How `zunion` and `zinter` combine scores. */
export interface CombineOptions {
  /** A factor for the scores of each key. */
  weights?: readonly number[];
  /**
   * What to do with the scores of a member that is in several keys.
   * @default {"SUM"}
   */
  aggregate?: "SUM" | "MIN" | "MAX";
}

/** Stores the combination of sorted sets in `destination`, and gives its size. */
export type StoreCombined = (
  destination: string,
  keys: OneOrMany<string>,
  options?: CombineOptions,
) => Promise<number>;

const limit: Option = (value, name) => {
  const { offset, count } = Object(value);
  if (Number.isSafeInteger(offset) && Number.isSafeInteger(count)) return ["LIMIT", offset, count];
  throw new TypeError(`${name} must be { offset, count }, both integers`);
};
const weights: Option = (value, name) => {
  if (Array.isArray(value)) return ["WEIGHTS", ...value.map(score)];
  throw new TypeError(`${name} must be an array of numbers`);
};
const addOptions = optionsOf(
  { ...NX_XX, ...GT_LT, ch: flag("CH") },
  ["nx", "xx"],
  ["nx", "gt", "lt"],
);
const rangeOptions = optionsOf(
  { byScore: flag("BYSCORE"), byLex: flag("BYLEX"), rev: flag("REV"), limit },
  ["byScore", "byLex"],
);
const combineOptions = optionsOf({
  weights,
  aggregate: choice(["SUM", "MIN", "MAX"], "AGGREGATE"),
});
const scored = pairsOf((member, value) => ({ member, score: float(value) }));

/** JSON has no infinity, and Redis has its own spelling. */
function score(value: RangeBound): RangeBound {
  return value === Infinity ? "+inf" : value === -Infinity ? "-inf" : value;
}

function bounds(key: string, min: RangeBound, max: RangeBound): unknown[] {
  return [key, score(min), score(max)];
}

function range(key: string, start: RangeBound, stop: RangeBound, options?: RangeOptions) {
  const words = rangeOptions(options);
  if (options?.limit && !options.byScore && !options.byLex) {
    throw new TypeError("limit needs byScore or byLex");
  }
  return [...bounds(key, start, stop), ...words];
}

function combination(keys: OneOrMany<string>, options?: CombineOptions): unknown[] {
  const [list, words] = [counted(keys), combineOptions(options)];
  if (options?.weights && options.weights.length !== list[0]) {
    throw new TypeError("weights must have one number for each key");
  }
  return [...list, ...words];
}

function storedCombination(...[destination, keys, options]: Parameters<StoreCombined>): unknown[] {
  return [destination, ...combination(keys, options)];
}

function withScores<Parameters extends unknown[]>(encode: (...given: Parameters) => unknown[]) {
  return (...given: Parameters) => [...encode(...given), "WITHSCORES"];
}

/** The sorted set commands of `UpstashRedis`. */
export class SortedSetCommands {
  /** Adds members or updates their scores, and gives how many are new. */
  zadd: (
    key: string,
    members: OneOrMany<ScoredMember<Argument>>,
    options?: SortedSetAddOptions,
  ) => Promise<number> = method("ZADD", integer, (key, members, options?) => [
    key,
    ...addOptions(options),
    ...(items(members) as ScoredMember[]).flatMap((item) => [score(item?.score), item?.member]),
  ]);

  /** The number of members. */
  zcard: (key: string) => Promise<number> = method("ZCARD", integer);

  /** How many scores lie from `min` to `max`. */
  zcount: (key: string, min: RangeBound, max: RangeBound) => Promise<number> = method(
    "ZCOUNT",
    integer,
    bounds,
  );

  /** The members of the first sorted set that are in none of the others. */
  zdiff: (keys: readonly string[]) => Promise<string[]> = method("ZDIFF", texts, counted);

  /** Like `zdiff`, with scores. */
  zdiffWithScores: (keys: readonly string[]) => Promise<ScoredMember[]> = method(
    "ZDIFF",
    scored,
    withScores(counted),
  );

  /** Stores the result of `zdiff`, and gives its size. */
  zdiffstore: (destination: string, keys: readonly string[]) => Promise<number> = method(
    "ZDIFFSTORE",
    integer,
    (destination, keys) => [destination, ...counted(keys)],
  );

  /** Adds `amount` to a member's score, and gives the new score. */
  zincrby: (key: string, amount: number, member: Argument) => Promise<number> = method(
    "ZINCRBY",
    float,
    (key, amount, member) => [key, score(amount), member],
  );

  /** The members that are in every sorted set. */
  zinter: (keys: OneOrMany<string>, options?: CombineOptions) => Promise<string[]> = method(
    "ZINTER",
    texts,
    combination,
  );

  /** Like `zinter`, with scores. */
  zinterWithScores: (keys: OneOrMany<string>, options?: CombineOptions) => Promise<ScoredMember[]> =
    method("ZINTER", scored, withScores(combination));

  /** How many members are in every sorted set. */
  zintercard: CountCommon = method("ZINTERCARD", integer, keysAndLimit);

  /** Stores the result of `zinter`. */
  zinterstore: StoreCombined = method("ZINTERSTORE", integer, storedCombination);

  /** How many members lie from `min` to `max`, such as `"[a"` to `"(c"`. */
  zlexcount: (key: string, min: string, max: string) => Promise<number> = method(
    "ZLEXCOUNT",
    integer,
  );

  /** Removes the lowest or highest members of the first sorted set that has any. */
  zmpop: (
    keys: OneOrMany<string>,
    from: "MIN" | "MAX",
    options?: { count?: number },
  ) => Promise<{ key: string; members: ScoredMember[] } | null> = method(
    "ZMPOP",
    orNull((reply) => {
      const [key, members] = array(reply);
      return { key: text(key), members: array(members).flatMap(scored) };
    }),
    (keys, from, options?) => [...counted(keys), from, ...countOption(options)],
  );

  /** The scores of the members, in order, with null for each missing one. */
  zmscore: (key: string, ...members: OneOrMany<Argument>[]) => Promise<(number | null)[]> = method(
    "ZMSCORE",
    arrayOf(orNull(float)),
    keyAndItems,
  );

  /** Removes the member with the highest score, or `count` of them. */
  zpopmax: (key: string, count?: number) => Promise<ScoredMember[]> = method(
    "ZPOPMAX",
    scored,
    keyAndCount,
  );

  /** Removes the member with the lowest score, or `count` of them. */
  zpopmin: (key: string, count?: number) => Promise<ScoredMember[]> = method(
    "ZPOPMIN",
    scored,
    keyAndCount,
  );

  /** Random members, which stay in the sorted set. */
  zrandmember: PickMembers = method("ZRANDMEMBER", oneOrArrayOf(text), keyAndCount);

  /** The members from `start` to `stop`, which are ranks unless an option says otherwise. */
  zrange: (
    key: string,
    start: RangeBound,
    stop: RangeBound,
    options?: RangeOptions,
  ) => Promise<string[]> = method("ZRANGE", texts, range);

  /** Like `zrange`, with scores. */
  zrangeWithScores: (
    key: string,
    start: RangeBound,
    stop: RangeBound,
    options?: Omit<RangeOptions, "byLex">,
  ) => Promise<ScoredMember[]> = method("ZRANGE", scored, withScores(range));

  /** Stores the result of `zrange`, and gives its size. */
  zrangestore: (
    destination: string,
    source: string,
    start: RangeBound,
    stop: RangeBound,
    options?: RangeOptions,
  ) => Promise<number> = method(
    "ZRANGESTORE",
    integer,
    (destination, ...rest) => [destination, ...range(...rest)],
  );

  /** The member's rank from the lowest score, or null. */
  zrank: (key: string, member: Argument) => Promise<number | null> = method(
    "ZRANK",
    orNull(integer),
  );

  /** Removes members, and gives how many were there. */
  zrem: (key: string, ...members: OneOrMany<Argument>[]) => Promise<number> = method(
    "ZREM",
    integer,
    keyAndItems,
  );

  /** Removes the members from `min` to `max`, and gives how many. */
  zremrangebylex: (key: string, min: string, max: string) => Promise<number> = method(
    "ZREMRANGEBYLEX",
    integer,
  );

  /** Removes the ranks from `start` to `stop`, and gives how many. */
  zremrangebyrank: (key: string, start: number, stop: number) => Promise<number> = method(
    "ZREMRANGEBYRANK",
    integer,
  );

  /** Removes the scores from `min` to `max`, and gives how many. */
  zremrangebyscore: (key: string, min: RangeBound, max: RangeBound) => Promise<number> = method(
    "ZREMRANGEBYSCORE",
    integer,
    bounds,
  );

  /** The member's rank from the highest score, or null. */
  zrevrank: (key: string, member: Argument) => Promise<number | null> = method(
    "ZREVRANK",
    orNull(integer),
  );

  /** One page of members and scores. `scanSortedSet` follows the cursor for you. */
  zscan: (
    key: string,
    cursor: string | 0,
    options?: ScanOptions,
  ) => Promise<ScanPage<ScoredMember>> = method("ZSCAN", pageOf(scored), scanArguments);

  /** The member's score, or null. */
  zscore: (key: string, member: Argument) => Promise<number | null> = method(
    "ZSCORE",
    orNull(float),
  );

  /** The members that are in any of the sorted sets. */
  zunion: (keys: OneOrMany<string>, options?: CombineOptions) => Promise<string[]> = method(
    "ZUNION",
    texts,
    combination,
  );

  /** Like `zunion`, with scores. */
  zunionWithScores: (keys: OneOrMany<string>, options?: CombineOptions) => Promise<ScoredMember[]> =
    method("ZUNION", scored, withScores(combination));

  /** Stores the result of `zunion`. */
  zunionstore: StoreCombined = method("ZUNIONSTORE", integer, storedCombination);
}
