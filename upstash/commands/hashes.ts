import {
  flag,
  LIFETIME,
  type Lifetime,
  LIFETIME_NAMES,
  optionsOf,
} from "../../core/option_words.ts";
import type { Argument, Fields, OneOrMany } from "../types.ts";
import { counted, items, keyAndCount, keyAndItems, method, pairs } from "./declare.ts";
import {
  decimal,
  integer,
  integers,
  oneOrArrayOf,
  pairsOf,
  recordOf,
  text,
  textOrNull,
  texts,
  textsOrNulls,
} from "./decoders.ts";
import {
  type ExpireOptions,
  expireOptions,
  pageOf,
  scanArguments,
  type ScanOptions,
  type ScanPage,
} from "./keys.ts";
import { type GetExOptions, getExOptions } from "./strings.ts";

/** Options of `hsetex`. */
export interface HashSetOptions extends Lifetime {
  /** Keeps the fields' present expiry. */
  keepTtl?: boolean;
  /** Only if none of the fields exists. */
  fnx?: boolean;
  /** Only if all of the fields exist. */
  fxx?: boolean;
}

/** Sets the expiry of hash fields. Gives for each: 1 set, 0 refused, 2 deleted, -2 missing. */
export type ExpireFields = (
  key: string,
  fields: OneOrMany<string>,
  time: number,
  options?: ExpireOptions,
) => Promise<number[]>;

const hashSetOptions = optionsOf(
  { fnx: flag("FNX"), fxx: flag("FXX"), ...LIFETIME, keepTtl: flag("KEEPTTL") },
  ["fnx", "fxx"],
  [...LIFETIME_NAMES, "keepTtl"],
);

function keyAndFields(key: string, ...fields: OneOrMany<string>[]): unknown[] {
  return [key, "FIELDS", ...counted(items(...fields))];
}

function fieldExpiry(...[key, fields, time, options]: Parameters<ExpireFields>): unknown[] {
  if (options?.xx && (options.gt || options.lt)) {
    throw new TypeError("xx cannot be used together with gt or lt");
  }
  return [key, time, ...expireOptions(options), "FIELDS", ...counted(fields)];
}

/** The hash commands of `UpstashRedis`. */
export class HashCommands {
  /** Deletes fields, and gives how many existed. */
  hdel: (key: string, ...fields: OneOrMany<string>[]) => Promise<number> = method(
    "HDEL",
    integer,
    keyAndItems,
  );

  /** 1 if the field exists, or 0. */
  hexists: (key: string, field: string) => Promise<number> = method("HEXISTS", integer);

  /** The field's value, or null. */
  hget: (key: string, field: string) => Promise<string | null> = method("HGET", textOrNull);

  /** Every field and value; `{}` for a missing key. */
  hgetall: (key: string) => Promise<Record<string, string>> = method("HGETALL", recordOf(text));

  /** Adds `amount` to a field, and gives the new value. */
  hincrby: (key: string, field: string, amount: number | bigint) => Promise<number> = method(
    "HINCRBY",
    integer,
  );

  /** Adds a fraction to a field, and gives the new value. */
  hincrbyfloat: (key: string, field: string, amount: number) => Promise<number> = method(
    "HINCRBYFLOAT",
    decimal,
  );

  /** The names of the fields. */
  hkeys: (key: string) => Promise<string[]> = method("HKEYS", texts);

  /** The number of fields. */
  hlen: (key: string) => Promise<number> = method("HLEN", integer);

  /** The values of the fields, in order, with null for each missing one. */
  hmget: (key: string, ...fields: OneOrMany<string>[]) => Promise<(string | null)[]> = method(
    "HMGET",
    textsOrNulls,
    keyAndItems,
  );

  /** The name of a random field, or of `count` of them. */
  hrandfield: {
    (key: string): Promise<string | null>;
    (key: string, count: number): Promise<string[]>;
  } = method("HRANDFIELD", oneOrArrayOf(text), keyAndCount);

  /** One page of fields and values. `scanHash` follows the cursor for you. */
  hscan: (
    key: string,
    cursor: string | 0,
    options?: ScanOptions,
  ) => Promise<ScanPage<[field: string, value: string]>> = method(
    "HSCAN",
    pageOf(pairsOf((field, value): [string, string] => [field, text(value)])),
    scanArguments,
  );

  /** Sets fields, and gives how many are new. */
  hset: (key: string, fields: Fields) => Promise<number> = method(
    "HSET",
    integer,
    (key, fields) => [key, ...pairs(fields)],
  );

  /** Sets a field if it does not exist. Gives 1 if it did, or 0. */
  hsetnx: (key: string, field: string, value: Argument) => Promise<number> = method(
    "HSETNX",
    integer,
  );

  /** The length of a field's value, in bytes. */
  hstrlen: (key: string, field: string) => Promise<number> = method("HSTRLEN", integer);

  /** The values of all fields. */
  hvals: (key: string) => Promise<string[]> = method("HVALS", texts);

  /** Expires fields after a number of seconds. */
  hexpire: ExpireFields = method("HEXPIRE", integers, fieldExpiry);

  /** Expires fields at a Unix time in seconds. */
  hexpireat: ExpireFields = method("HEXPIREAT", integers, fieldExpiry);

  /** Expires fields after a number of milliseconds. */
  hpexpire: ExpireFields = method("HPEXPIRE", integers, fieldExpiry);

  /** Expires fields at a Unix time in milliseconds. */
  hpexpireat: ExpireFields = method("HPEXPIREAT", integers, fieldExpiry);

  /** The Unix time in seconds when each field expires; -1 for never, -2 for a missing field. */
  hexpiretime: (key: string, ...fields: OneOrMany<string>[]) => Promise<number[]> = method(
    "HEXPIRETIME",
    integers,
    keyAndFields,
  );

  /** Like `hexpiretime`, in milliseconds. */
  hpexpiretime: (key: string, ...fields: OneOrMany<string>[]) => Promise<number[]> = method(
    "HPEXPIRETIME",
    integers,
    keyAndFields,
  );

  /** Seconds until each field expires; -1 for never, -2 for a missing field. */
  httl: (key: string, ...fields: OneOrMany<string>[]) => Promise<number[]> = method(
    "HTTL",
    integers,
    keyAndFields,
  );

  /** Like `httl`, in milliseconds. */
  hpttl: (key: string, ...fields: OneOrMany<string>[]) => Promise<number[]> = method(
    "HPTTL",
    integers,
    keyAndFields,
  );

  /** Removes the expiry of fields. Gives for each: 1 removed, -1 had none, -2 missing. */
  hpersist: (key: string, ...fields: OneOrMany<string>[]) => Promise<number[]> = method(
    "HPERSIST",
    integers,
    keyAndFields,
  );

  /** Deletes fields, and gives the values they had. */
  hgetdel: (key: string, ...fields: OneOrMany<string>[]) => Promise<(string | null)[]> = method(
    "HGETDEL",
    textsOrNulls,
    keyAndFields,
  );

  /** Gives the values of fields, and changes their expiry. */
  hgetex: (
    key: string,
    fields: OneOrMany<string>,
    options?: GetExOptions,
  ) => Promise<(string | null)[]> = method(
    "HGETEX",
    textsOrNulls,
    (key, fields, options?) => [key, ...getExOptions(options), "FIELDS", ...counted(fields)],
  );

  /** Sets fields with an expiry. Gives 1, or 0 if a condition failed. */
  hsetex: (key: string, fields: Fields, options?: HashSetOptions) => Promise<number> = method(
    "HSETEX",
    integer,
    (key, fields, options?) => {
      const flat = pairs(fields);
      return [key, ...hashSetOptions(options), "FIELDS", flat.length / 2, ...flat];
    },
  );
}
