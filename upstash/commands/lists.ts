import { optionsOf, whole } from "../../core/option_words.ts";
import type { Argument, OneOrMany } from "../types.ts";
import { counted, keyAndCount, keyAndItems, method } from "./declare.ts";
import { array, integer, ok, oneOrArrayOf, orNull, text, textOrNull, texts } from "./decoders.ts";

/** An end of a list. */
export type ListEnd = "LEFT" | "RIGHT";

/** Removes an element from one end of a list, or `count` of them. Gives null for a missing key. */
export type PopList = {
  (key: string): Promise<string | null>;
  (key: string, count: number): Promise<string[] | null>;
};

/** Adds elements to one end of a list, and gives its new length. */
export type PushList = (key: string, ...elements: OneOrMany<Argument>[]) => Promise<number>;

/** Options of `lpos`. */
export interface ListPositionOptions {
  /** Starts at this match; a negative rank counts from the tail. */
  rank?: number;
  /** Examines at most this many elements. */
  maxLen?: number;
}

const positionOptions = optionsOf({
  rank: whole("RANK", -Infinity),
  count: whole("COUNT", 0),
  maxLen: whole("MAXLEN", 0),
});

export const countOption: (options?: { count?: number }) => unknown[] = optionsOf({
  count: whole("COUNT"),
});

/** The list commands of `UpstashRedis`. */
export class ListCommands {
  /** The element at `index`, or null. */
  lindex: (key: string, index: number) => Promise<string | null> = method("LINDEX", textOrNull);

  /** Inserts next to `pivot`. Gives the new length, or -1 if `pivot` is not there. */
  linsert: (
    key: string,
    where: "BEFORE" | "AFTER",
    pivot: Argument,
    element: Argument,
  ) => Promise<number> = method("LINSERT", integer);

  /** The number of elements. */
  llen: (key: string) => Promise<number> = method("LLEN", integer);

  /** Moves an element from one list to another, and gives it. */
  lmove: (
    source: string,
    destination: string,
    from: ListEnd,
    to: ListEnd,
  ) => Promise<string | null> = method("LMOVE", textOrNull);

  /** Removes elements from the first list that has any. */
  lmpop: (
    keys: OneOrMany<string>,
    from: ListEnd,
    options?: { count?: number },
  ) => Promise<{ key: string; elements: string[] } | null> = method(
    "LMPOP",
    orNull((reply) => ({ key: text(array(reply)[0]), elements: texts(array(reply)[1]) })),
    (keys, from, options?) => [...counted(keys), from, ...countOption(options)],
  );

  /** Removes from the head. */
  lpop: PopList = method("LPOP", oneOrArrayOf(text), keyAndCount);

  /** The index of `element`, or null; with `count`, that many indexes, and 0 means all. */
  lpos: {
    (key: string, element: Argument, options: ListPositionOptions & { count: number }): Promise<
      number[]
    >;
    (key: string, element: Argument, options?: ListPositionOptions): Promise<number | null>;
  } = method(
    "LPOS",
    oneOrArrayOf(integer),
    (key: string, element: Argument, options?: object) => [
      key,
      element,
      ...positionOptions(options),
    ],
  );

  /** Adds to the head. */
  lpush: PushList = method("LPUSH", integer, keyAndItems);

  /** Adds to the head of a list that exists. */
  lpushx: PushList = method("LPUSHX", integer, keyAndItems);

  /** The elements from `start` to `stop`, inclusive. -1 is the last. */
  lrange: (key: string, start: number, stop: number) => Promise<string[]> = method("LRANGE", texts);

  /** Removes `count` matches (from the tail if negative, all if 0), and gives how many. */
  lrem: (key: string, count: number, element: Argument) => Promise<number> = method(
    "LREM",
    integer,
  );

  /** Replaces the element at `index`. */
  lset: (key: string, index: number, element: Argument) => Promise<"OK"> = method("LSET", ok);

  /** Keeps only the elements from `start` to `stop`, inclusive. */
  ltrim: (key: string, start: number, stop: number) => Promise<"OK"> = method("LTRIM", ok);

  /** Removes from the tail. */
  rpop: PopList = method("RPOP", oneOrArrayOf(text), keyAndCount);

  /** Adds to the tail. */
  rpush: PushList = method("RPUSH", integer, keyAndItems);

  /** Adds to the tail of a list that exists. */
  rpushx: PushList = method("RPUSHX", integer, keyAndItems);
}
