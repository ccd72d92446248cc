import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { MAX_KEY_BYTES } from "../../database/limits.ts";

/** A piece that would hold fewer keys than this is not worth a reader of its own. */
const KEYS_PER_PIECE = 2000;
/** Leading characters or bytes that place a part on a line. */
const DIGITS = 6;

/** Places the values of one key part on a number line, and back. */
interface Scale {
  position(part: Deno.KvKeyPart): number;
  part(position: number): Deno.KvKeyPart;
}

/**
 * Up to `most` ascending keys that cut the range from the last of `seen` to `highest` into pieces
 * of about equal size, guessed from how `seen` is spread. A bad guess costs only requests.
 */
export function splitPoints(seen: Deno.KvKey[], highest: Deno.KvKey, most: number): ByteText[] {
  const last = seen.at(-1)!;
  const depth = highest.findIndex((part, index) => !isSamePart(part, last[index]));
  if (depth < 0) return [];
  const shared = encodeKey(highest.slice(0, depth));
  const siblings = seen
    .filter((key) => typeof key[depth] === typeof highest[depth])
    .filter((key) => encodeKey(key.slice(0, depth)) === shared)
    .map((key) => key[depth]);
  const parts = typeof last[depth] === typeof highest[depth] && siblings.length > 0
    ? between(siblings, highest[depth], most)
    : [highest[depth]];

  let floor = encodeKey(last);
  const ceiling = encodeKey(highest);
  return parts.map((part) => shared + encodeKey([part])).filter((encoded) => {
    const usable = encoded > floor && encoded <= ceiling && encoded.length <= MAX_KEY_BYTES;
    if (usable) floor = encoded;
    return usable;
  });
}

function isSamePart(a: Deno.KvKeyPart, b: Deno.KvKeyPart | undefined): boolean {
  return b !== undefined && encodeKey([a]) === encodeKey([b]);
}

function between(seen: Deno.KvKeyPart[], highest: Deno.KvKeyPart, most: number): Deno.KvKeyPart[] {
  const scale = scaleFor(seen, highest);
  const [first, from, to] = [seen[0], seen.at(-1)!, highest].map(scale.position);
  // With one value in all that was seen, there is no density to go by: set the last group apart.
  if (!Number.isFinite(to - first) || first === from || from === to) return [highest];
  const keysLeft = seen.length * (to - from) / (from - first);
  const pieces = Math.min(most + 1, Math.floor(keysLeft / KEYS_PER_PIECE));
  return Array.from(
    { length: pieces - 1 },
    (_, index) => scale.part(from + (to - from) / pieces * (index + 1)),
  );
}

function scaleFor(seen: Deno.KvKeyPart[], highest: Deno.KvKeyPart): Scale {
  if (typeof highest === "string") {
    const toDigits = (part: Deno.KvKeyPart) => Array.from(part as string, (c) => c.codePointAt(0)!);
    return digitScale(seen, highest, toDigits, (digits) => String.fromCodePoint(...digits));
  }
  if (highest instanceof Uint8Array) {
    return digitScale(seen, highest, (part) => [...part as Uint8Array], (d) => new Uint8Array(d));
  }
  if (typeof highest === "bigint") {
    const origin = seen[0] as bigint;
    return {
      position: (part) => Number(part as bigint - origin),
      part: (position) => origin + BigInt(Math.floor(position)),
    };
  }
  return { position: Number, part: (position) => position };
}

/** Reads parts as numerals in the alphabet they are seen to use, so hex ids split as evenly as bytes. */
function digitScale(
  seen: Deno.KvKeyPart[],
  highest: Deno.KvKeyPart,
  toDigits: (part: Deno.KvKeyPart) => number[],
  fromDigits: (digits: number[]) => Deno.KvKeyPart,
): Scale {
  const step = Math.ceil(seen.length / 64);
  const samples = [highest, seen.at(-1)!, ...seen.filter((_, index) => index % step === 0)]
    .map(toDigits);
  const stem = samples[0].slice(0, commonLength(samples));
  const leading = (digits: number[]) => digits.slice(stem.length, stem.length + DIGITS);
  const alphabet = [...new Set(samples.flatMap(leading))].sort((a, b) => a - b);
  const base = alphabet.length;
  return {
    position: (part) =>
      leading(toDigits(part))
        .reduce((sum, digit, place) => sum + alphabet.indexOf(digit) / base ** (place + 1), 0),
    part: (position) =>
      fromDigits(stem.concat(Array.from(
        { length: DIGITS },
        (_, place) => alphabet[Math.floor(position * base ** (place + 1)) % base],
      ))),
  };
}

function commonLength([first, ...others]: number[][]): number {
  const length = first.findIndex((digit, index) => others.some((other) => other[index] !== digit));
  return length < 0 ? first.length : length;
}
