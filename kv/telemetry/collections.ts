import type { Settings } from "../database/settings.ts";

/** No digit, dot, space or @, since ids, tokens and addresses have those. */
const SHORT_WORD = /^[a-z_][a-z_-]{0,23}$/i;

/** Names the collection of keys. The keys are a caller's, and have not been checked yet. */
export class Collections {
  readonly #custom: Settings["collectionOf"];

  constructor({ collectionOf }: Settings) {
    this.#custom = collectionOf;
  }

  /** With `isPrefix`, it is the collection of the keys that go on from `key`. */
  ofKey(key: unknown, isPrefix = false): string | undefined {
    if (!Array.isArray(key) || key.length === 0) return;
    if (!this.#custom) {
      const [first] = key;
      const goesOn = isPrefix || key.length > 1;
      return goesOn && typeof first === "string" && SHORT_WORD.test(first) ? first : undefined;
    }
    try {
      const name = this.#custom(key.slice());
      return typeof name === "string" && name || undefined;
    } catch {
      // It is written for some of an app's keys, and must not fail a call on the others.
    }
  }

  /** The collection that all of `keys` are in. */
  ofKeys(keys: unknown): string | undefined {
    if (!Array.isArray(keys)) return;
    const first = this.ofKey(keys[0]);
    for (let at = 1; at < keys.length && first; at++) if (this.ofKey(keys[at]) !== first) return;
    return first;
  }

  ofSelector(selector: unknown): string | undefined {
    const { prefix, start, end } = Object(selector);
    return prefix ? this.ofKey(prefix, true) : this.ofKeys([start, end]);
  }
}
