import { optionsOf, whole } from "../../core/option_words.ts";
import type { Argument, OneOrMany } from "../types.ts";
import { counted, items, keyAndCount, keyAndItems, method } from "./declare.ts";
import { integer, integers, oneOrArrayOf, text, texts } from "./decoders.ts";
import { pageOf, scanArguments, type ScanOptions, type ScanPage } from "./keys.ts";

/** Gives a random member or null, or an array of `count` members. */
export type PickMembers = {
  (key: string): Promise<string | null>;
  (key: string, count: number): Promise<string[]>;
};

/** Stores the result in `destination`, and gives its size. */
export type StoreSets = (destination: string, ...keys: OneOrMany<string>[]) => Promise<number>;

/** Gives the size of an intersection, counting no further than `limit`. */
export type CountCommon = (
  keys: OneOrMany<string>,
  options?: { limit?: number },
) => Promise<number>;

const limitOption = optionsOf({ limit: whole("LIMIT", 0) });

export function keysAndLimit(...[keys, options]: Parameters<CountCommon>): unknown[] {
  return [...counted(keys), ...limitOption(options)];
}

/** The set commands of `UpstashRedis`. */
export class SetCommands {
  /** Adds members, and gives how many are new. */
  sadd: (key: string, ...members: OneOrMany<Argument>[]) => Promise<number> = method(
    "SADD",
    integer,
    keyAndItems,
  );

  /** The number of members. */
  scard: (key: string) => Promise<number> = method("SCARD", integer);

  /** The members of the first set that are in none of the others. */
  sdiff: (...keys: OneOrMany<string>[]) => Promise<string[]> = method("SDIFF", texts, items);

  /** Stores the result of `sdiff`. */
  sdiffstore: StoreSets = method("SDIFFSTORE", integer, keyAndItems);

  /** The members that are in every set. */
  sinter: (...keys: OneOrMany<string>[]) => Promise<string[]> = method("SINTER", texts, items);

  /** How many members are in every set. */
  sintercard: CountCommon = method("SINTERCARD", integer, keysAndLimit);

  /** Stores the result of `sinter`. */
  sinterstore: StoreSets = method("SINTERSTORE", integer, keyAndItems);

  /** 1 if `member` is in the set, or 0. */
  sismember: (key: string, member: Argument) => Promise<number> = method("SISMEMBER", integer);

  /** Every member. */
  smembers: (key: string) => Promise<string[]> = method("SMEMBERS", texts);

  /** For each member, 1 if it is in the set, or 0. */
  smismember: (key: string, ...members: OneOrMany<Argument>[]) => Promise<number[]> = method(
    "SMISMEMBER",
    integers,
    keyAndItems,
  );

  /** Moves a member to another set. Gives 1, or 0 if it was not there. */
  smove: (source: string, destination: string, member: Argument) => Promise<number> = method(
    "SMOVE",
    integer,
  );

  /** Removes random members. */
  spop: PickMembers = method("SPOP", oneOrArrayOf(text), keyAndCount);

  /** Random members, which stay in the set. */
  srandmember: PickMembers = method("SRANDMEMBER", oneOrArrayOf(text), keyAndCount);

  /** Removes members, and gives how many were there. */
  srem: (key: string, ...members: OneOrMany<Argument>[]) => Promise<number> = method(
    "SREM",
    integer,
    keyAndItems,
  );

  /** One page of members. `scanSet` follows the cursor for you. */
  sscan: (key: string, cursor: string | 0, options?: ScanOptions) => Promise<ScanPage<string>> =
    method("SSCAN", pageOf(texts), scanArguments);

  /** The members that are in any of the sets. */
  sunion: (...keys: OneOrMany<string>[]) => Promise<string[]> = method("SUNION", texts, items);

  /** Stores the result of `sunion`. */
  sunionstore: StoreSets = method("SUNIONSTORE", integer, keyAndItems);
}
