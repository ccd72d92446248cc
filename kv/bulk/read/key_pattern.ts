import { endOfPart } from "../../database/codec/decode_key.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { MAX_KEY_BYTES } from "../../database/limits.ts";

const ANY_PART = "*";
/** A shorter run of keys that cannot match is quicker to read than to jump over. */
const LONG_RUN = 64;
const SHORT_PAGE = 16;

/** A prefix in which "*" stands for any one part. It also matches a key of its own length. */
export class KeyPattern {
  /** The parts before the first "*". */
  readonly prefix: Deno.KvKey;
  readonly hasWildcard: boolean;
  /** Encoded, with null for "*". */
  readonly #parts: (ByteText | null)[];

  constructor(parts: Deno.KvKey) {
    this.hasWildcard = parts.includes(ANY_PART);
    this.prefix = this.hasWildcard ? parts.slice(0, parts.indexOf(ANY_PART)) : parts;
    this.#parts = parts.map((part, at) =>
      part === ANY_PART ? null : encodeKey(parts.slice(at, at + 1))
    );
  }

  matches(key: ByteText): boolean {
    return this.jumpFrom(key) === undefined;
  }

  /**
   * Nothing if `key`, which is under `prefix`, matches. Otherwise the bound up to which no key does:
   * the next range's start, or with `reverse` its end.
   */
  jumpFrom(key: ByteText, reverse = false): ByteText | undefined {
    let [at, afterWildcard] = [0, 0];
    for (const wanted of this.#parts) {
      if (at === key.length) return key;
      const end = endOfPart(key, at);
      if (wanted === null) afterWildcard = end;
      else if (end - at !== wanted.length || !key.startsWith(wanted, at)) {
        const isAhead = (key.slice(at, end) < wanted) !== reverse;
        if (isAhead && at + wanted.length + 2 > MAX_KEY_BYTES) return key;
        if (!reverse) {
          return isAhead ? key.slice(0, at) + wanted : `${key.slice(0, afterWildcard)}\xff`;
        }
        if (!isAhead) return key.slice(0, afterWildcard);
        // An end must be a key. The first one past a string's range has a NUL added to that string.
        return wanted[0] === "\x02" ? `${key.slice(0, at) + wanted}\xff\0` : key;
      }
      at = end;
    }
  }

  /** How many entries to ask for after `page`: few, if it ended in a long run that was of no use. */
  nextPageSize(page: { key: ByteText }[], reverse = false): number {
    const jump = this.jumpFrom(page.at(-1)!.key, reverse);
    const useful = jump === undefined
      ? page.length
      : page.findLastIndex(({ key }) => this.jumpFrom(key, reverse) !== jump) + 1;
    const wasted = page.length - useful;
    if (wasted >= LONG_RUN && wasted > useful) return Math.max(SHORT_PAGE, 2 * useful);
    return 2 * page.length - Math.floor(0.75 * wasted);
  }
}
