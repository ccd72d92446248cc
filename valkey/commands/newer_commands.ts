import type { Buffer } from "node:buffer";
import type { Bytes } from "./sendable.ts";

/** @ignore */
type Key = string | Bytes;

/** @ignore */
type Value = string | number | bigint | Bytes;

/** @ignore */
type Count = number | string;

/** @ignore */
type Fields = [fieldsToken: "FIELDS", count: Count, ...fields: (Value | Value[])[]];

/** @ignore */
type Lifetime = [unit: "EX" | "PX" | "EXAT" | "PXAT", time: Count];

/** @ignore */
type Expire =
  | [key: Key, time: Count, ...Fields]
  | [key: Key, time: Count, condition: "NX" | "XX" | "GT" | "LT", ...Fields];

/** @ignore */
type Maybe<Words extends unknown[]> = [] | Words;

/**
 * The arguments and the reply of each command. `Text` is what a string comes back as.
 * @ignore
 */
interface Definitions<Text> {
  hexpire: [Expire, number[]];
  hpexpire: [Expire, number[]];
  hexpireat: [Expire, number[]];
  hpexpireat: [Expire, number[]];
  httl: [[key: Key, ...Fields], number[]];
  hpttl: [[key: Key, ...Fields], number[]];
  hexpiretime: [[key: Key, ...Fields], number[]];
  hpexpiretime: [[key: Key, ...Fields], number[]];
  hpersist: [[key: Key, ...Fields], number[]];
  hgetdel: [[key: Key, ...Fields], (Text | null)[]];
  hgetex: [[Key, ...Maybe<Lifetime | ["PERSIST"]>, ...Fields], (Text | null)[]];
  hsetex: [
    [
      Key,
      ...Maybe<["NX" | "XX"]>,
      ...Maybe<["FNX" | "FXX"]>,
      ...Maybe<Lifetime | ["KEEPTTL"]>,
      ...Fields,
    ],
    number,
  ];
  delifeq: [[key: Key, value: Value], number];
  msetex: [[count: Count, ...keysValuesAndOptions: (Value | Value[])[]], number];
  clusterscan: [[cursor: Value, ...options: Value[]], [cursor: Text, keys: Text[]]];
  commandlog: [[subcommand: string, ...args: Count[]], unknown];
}

/** @ignore */
type Method<Definition, Chain> = Definition extends [infer Args extends unknown[], infer Reply] ? {
    (...args: Args): [Chain] extends [never] ? Promise<Reply> : Chain;
    (
      ...args: [...Args, (error?: Error | null, reply?: Reply) => void]
    ): [Chain] extends [never] ? Promise<Reply> : Chain;
  }
  : never;

/**
 * The commands of Valkey 8.1 to 9.1 that iovalkey lacks, above all those for the expiry of hash
 * fields. They take their words as the server does, as in `hexpire(key, 60, "FIELDS", 1, field)`.
 * On a pipeline they give `Chain`.
 */
export type NewerCommands<Chain = never> =
  & { [Name in keyof Definitions<string>]: Method<Definitions<string>[Name], Chain> }
  & {
    [Name in keyof Definitions<Buffer> as `${Name}Buffer`]: Method<
      Definitions<Buffer>[Name],
      Chain
    >;
  };
