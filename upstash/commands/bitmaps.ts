import { choice, optionsOf, whole } from "../../core/option_words.ts";
import type { OneOrMany } from "../types.ts";
import { items, method } from "./declare.ts";
import { arrayOf, integer, integers, orNull } from "./decoders.ts";

/** A part of a bitmap. Negative positions count from the end. */
export interface BitRange {
  /** The first position. */
  start?: number;
  /** The last position, inclusive. It needs `start`. */
  end?: number;
  /**
   * What the positions count. It needs `end`.
   * @default {"BYTE"}
   */
  unit?: "BYTE" | "BIT";
}

/** An integer inside a bitmap. */
export interface BitField {
  /** Its sign and width, such as `"u8"` or `"i16"`. */
  type: string;
  /** Its offset in bits or, as `"#2"`, in widths. */
  offset: number | string;
}

/** A step of `bitfield`. It reads the field unless `set` or `incrBy` is given. */
export interface BitFieldOperation extends BitField {
  /** Writes this value, and gives the previous one. */
  set?: number | bigint;
  /** Adds this amount, and gives the new value. */
  incrBy?: number | bigint;
  /**
   * What this step does on overflow. `"FAIL"` gives null.
   * @default {"WRAP"}
   */
  overflow?: "WRAP" | "SAT" | "FAIL";
}

const position = (value: unknown, name: string) => whole("", -Infinity)(value, name).slice(1);
const rangeOptions = optionsOf({ start: position, end: position, unit: choice(["BYTE", "BIT"]) });
const checkedLater = () => [];
const operationOptions = optionsOf({
  overflow: choice(["WRAP", "SAT", "FAIL"]),
  type: checkedLater,
  offset: checkedLater,
  set: checkedLater,
  incrBy: checkedLater,
}, ["set", "incrBy"]);

function bitRange(range: BitRange | undefined): unknown[] {
  const words = rangeOptions(range);
  if (range?.end !== undefined && range.start === undefined) throw new TypeError("end needs start");
  if (range?.unit !== undefined && range.end === undefined) throw new TypeError("unit needs end");
  return words;
}

function operation(step: BitFieldOperation): unknown[] {
  // Redis carries OVERFLOW on to later steps, so each write states its own.
  const [overflow = "WRAP"] = operationOptions(step);
  const { type, offset, set, incrBy } = step;
  if (set === undefined && incrBy === undefined) return ["GET", type, offset];
  return ["OVERFLOW", overflow, set === undefined ? "INCRBY" : "SET", type, offset, set ?? incrBy];
}

function operations(key: string, ...steps: OneOrMany<BitFieldOperation>[]): unknown[] {
  return [key, ...(items(...steps) as BitFieldOperation[]).flatMap(operation)];
}

/** The bitmap commands of `UpstashRedis`. */
export class BitmapCommands {
  /** How many bits are set. */
  bitcount: (key: string, range?: BitRange) => Promise<number> = method(
    "BITCOUNT",
    integer,
    (key, range?) => {
      const words = bitRange(range);
      return words.length === 1 ? [key, ...words, -1] : [key, ...words];
    },
  );

  /** Reads and writes integers inside a bitmap, and gives a result for each step. */
  bitfield: (key: string, ...steps: OneOrMany<BitFieldOperation>[]) => Promise<(number | null)[]> =
    method("BITFIELD", arrayOf(orNull(integer)), operations);

  /** Reads integers inside a bitmap. */
  bitfieldRo: (key: string, ...fields: OneOrMany<BitField>[]) => Promise<number[]> = method(
    "BITFIELD_RO",
    integers,
    operations,
  );

  /** Combines bitmaps into `destination`, and gives its length in bytes. */
  bitop: (
    operator: "AND" | "OR" | "XOR" | "NOT" | "DIFF" | "DIFF1" | "ANDOR" | "ONE",
    destination: string,
    ...keys: OneOrMany<string>[]
  ) => Promise<number> = method(
    "BITOP",
    integer,
    (operator, destination, ...keys) => [operator, destination, ...items(...keys)],
  );

  /** The position of the first bit that equals `bit`, or -1. */
  bitpos: (key: string, bit: 0 | 1, range?: BitRange) => Promise<number> = method(
    "BITPOS",
    integer,
    (key, bit, range?) => [key, bit, ...bitRange(range)],
  );

  /** The bit at `offset`. */
  getbit: (key: string, offset: number) => Promise<number> = method("GETBIT", integer);

  /** Sets the bit at `offset`, and gives the previous one. */
  setbit: (key: string, offset: number, bit: 0 | 1) => Promise<number> = method("SETBIT", integer);
}
