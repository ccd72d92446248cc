// Turns an object of options into a Redis command's words. Each slip is a TypeError.

/** Turns one option's value into arguments. */
export type Option = (value: unknown, name: string) => unknown[];

/** An option that is true or false. */
export function flag(...words: string[]): Option {
  return (value, name) => {
    if (typeof value !== "boolean") throw new TypeError(`${name} must be a boolean`);
    return value ? words : [];
  };
}

/** An option that is an integer of at least `least`. */
export function whole(word: string, least = 1): Option {
  return (value, name) => {
    if (!Number.isSafeInteger(value) || value as number < least) {
      const bound = least > -Infinity ? `, ${least} or more` : "";
      throw new TypeError(`${name} must be an integer${bound}`);
    }
    return [word, value];
  };
}

/** An option that is any string. */
export function named(...words: string[]): Option {
  return (value, name) => {
    if (typeof value !== "string") throw new TypeError(`${name} must be a string`);
    return [...words, value];
  };
}

/** An option that is one of `choices`, sent after `words`. */
export function choice(choices: string[], ...words: string[]): Option {
  return (value, name) => {
    if (!choices.includes(value as string)) {
      throw new TypeError(`${name} must be one of ${choices.join(", ")}`);
    }
    return [...words, value];
  };
}

/**
 * The encoder of an options object. Arguments come in the order of `known`; an unknown option is
 * refused, and so are two from the same `exclusive` group.
 */
export function optionsOf(
  known: Record<string, Option>,
  ...exclusive: string[][]
): (options: object | undefined) => unknown[] {
  return (options) => {
    if (options === undefined) return [];
    const given = plainObject(options, "the options");
    for (const name of Object.keys(given)) {
      if (!Object.hasOwn(known, name)) {
        const choices = Object.keys(known).join(", ");
        throw new TypeError(`there is no option ${JSON.stringify(name)}; there are ${choices}`);
      }
    }
    for (const group of exclusive) {
      const used = group.filter((name) => given[name] !== undefined && given[name] !== false);
      if (used.length > 1) throw new TypeError(`${used.join(" and ")} cannot be used together`);
    }
    const words: unknown[] = [];
    for (const name in known) {
      if (given[name] !== undefined) words.push(...known[name](given[name], name));
    }
    return words;
  };
}

export function plainObject(value: unknown, subject: string): Record<string, unknown> {
  if (Object.prototype.toString.call(value) !== "[object Object]") {
    throw new TypeError(`${subject} must be a plain object`);
  }
  return value as Record<string, unknown>;
}

// The options of SET, which both clients take for `setJson`.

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
