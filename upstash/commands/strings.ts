import {
  flag,
  LIFETIME,
  type Lifetime,
  LIFETIME_NAMES,
  optionsOf,
  type SetOptions,
  setOptionsWith,
} from "../../core/option_words.ts";
import type { Argument, Fields, OneOrMany } from "../types.ts";
import { items, method, pairs } from "./declare.ts";
import { decimal, integer, ok, text, textOrNull, textsOrNulls } from "./decoders.ts";

/** Options of `getex` and `hgetex`. */
export interface GetExOptions extends Lifetime {
  /** Removes the expiry. */
  persist?: boolean;
}

const setOrGetOptions = setOptionsWith({ get: flag("GET") });

export const getExOptions: (options?: GetExOptions) => unknown[] = optionsOf(
  { ...LIFETIME, persist: flag("PERSIST") },
  [...LIFETIME_NAMES, "persist"],
);

/** The string commands of `UpstashRedis`. */
export class StringCommands {
  /** The value, or null. A type argument narrows the string; nothing is parsed. */
  get: {
    (key: string): Promise<string | null>;
    <Text extends string>(key: string): Promise<Text | null>;
  } = method("GET", textOrNull);

  /** Sets the value. Gives null if `nx` or `xx` prevented it; with `get`, the previous value. */
  set: {
    (key: string, value: Argument, options?: SetOptions & { get?: false }): Promise<"OK" | null>;
    (
      key: string,
      value: Argument,
      options?: SetOptions & { get?: boolean },
    ): Promise<string | null>;
  } = method(
    "SET",
    textOrNull as (reply: unknown) => never,
    (key: string, value: Argument, options?: object) =>
      options === undefined ? [key, value] : [key, value, ...setOrGetOptions(options)],
  );

  /** Appends to the value, and gives its new length in bytes. */
  append: (key: string, value: Argument) => Promise<number> = method("APPEND", integer);

  /** Subtracts one, and gives the new value. */
  decr: (key: string) => Promise<number> = method("DECR", integer);

  /** Subtracts `amount`, and gives the new value. */
  decrby: (key: string, amount: number | bigint) => Promise<number> = method("DECRBY", integer);

  /** Deletes the key, and gives the value it had. */
  getdel: (key: string) => Promise<string | null> = method("GETDEL", textOrNull);

  /** Gives the value, and changes its expiry. */
  getex: (key: string, options?: GetExOptions) => Promise<string | null> = method(
    "GETEX",
    textOrNull,
    (key, options?) => [key, ...getExOptions(options)],
  );

  /** The part of the value from byte `start` to byte `end`, inclusive. */
  getrange: (key: string, start: number, end: number) => Promise<string> = method("GETRANGE", text);

  /** Sets the value, and gives the previous one. */
  getset: (key: string, value: Argument) => Promise<string | null> = method("GETSET", textOrNull);

  /** Adds one, and gives the new value. */
  incr: (key: string) => Promise<number> = method("INCR", integer);

  /** Adds `amount`, and gives the new value. */
  incrby: (key: string, amount: number | bigint) => Promise<number> = method("INCRBY", integer);

  /** Adds a fraction, and gives the new value. */
  incrbyfloat: (key: string, amount: number) => Promise<number> = method("INCRBYFLOAT", decimal);

  /** The values of the keys, in order, with null for each missing one. */
  mget: (...keys: OneOrMany<string>[]) => Promise<(string | null)[]> = method(
    "MGET",
    textsOrNulls,
    items,
  );

  /** Sets several keys at once. */
  mset: (values: Fields) => Promise<"OK"> = method("MSET", ok, pairs);

  /** Sets several keys if none exists. Gives 1 if it did, or 0. */
  msetnx: (values: Fields) => Promise<number> = method("MSETNX", integer, pairs);

  /** Sets a value that expires after `milliseconds`. */
  psetex: (key: string, milliseconds: number, value: Argument) => Promise<"OK"> = method(
    "PSETEX",
    ok,
  );

  /** Sets a value that expires after `seconds`. */
  setex: (key: string, seconds: number, value: Argument) => Promise<"OK"> = method("SETEX", ok);

  /** Sets the value if the key does not exist. Gives 1 if it did, or 0. */
  setnx: (key: string, value: Argument) => Promise<number> = method("SETNX", integer);

  /** Overwrites the value from byte `offset`, and gives its new length. */
  setrange: (key: string, offset: number, value: Argument) => Promise<number> = method(
    "SETRANGE",
    integer,
  );

  /** The value's length in bytes. */
  strlen: (key: string) => Promise<number> = method("STRLEN", integer);
}
