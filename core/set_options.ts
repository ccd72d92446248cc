// The options of SET, which both clients take for `setJson`.
import { flag, type Option, optionsOf, whole } from "./option_words.ts";

/** When a value expires. Give at most one. */
export interface Lifetime {
  /** After this many seconds. */
  ex?: number;
  /** After this many milliseconds. */
  px?: number;
  /** At this Unix time, in seconds. */
  exat?: number;
  /** At this Unix time, in milliseconds. */
  pxat?: number;
}

/** Options of `setJson`, and of the Upstash client's `set` and `setBytes`. */
export interface SetOptions extends Lifetime {
  /** Keeps the key's present expiry. */
  keepTtl?: boolean;
  /** Only if the key does not exist. */
  nx?: boolean;
  /** Only if the key exists. */
  xx?: boolean;
}

export const LIFETIME: Record<string, Option> = {
  ex: whole("EX"),
  px: whole("PX"),
  exat: whole("EXAT"),
  pxat: whole("PXAT"),
};
export const LIFETIME_NAMES: string[] = Object.keys(LIFETIME);
export const NX_XX: Record<string, Option> = { nx: flag("NX"), xx: flag("XX") };

/** The check of {@linkcode SetOptions} and of any `further` options that a method takes. */
export function setOptionsWith(
  further: Record<string, Option>,
): (options?: SetOptions) => unknown[] {
  return optionsOf(
    { ...LIFETIME, keepTtl: flag("KEEPTTL"), ...NX_XX, ...further },
    [...LIFETIME_NAMES, "keepTtl"],
    ["nx", "xx"],
  );
}

/** The words that follow the value in SET. An unknown, ill-typed or conflicting option throws. */
export const setWords = setOptionsWith({}) as (options?: SetOptions) => (string | number)[];
