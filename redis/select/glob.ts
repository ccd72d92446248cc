import { toBytes } from "../bytes.ts";

const [STAR, ANY, OPEN, CLOSE, NOT, RANGE, ESCAPE] = toBytes("*?[]^-\\");

/** What one byte must be, or undefined for a star. */
type Token = ((byte: number) => boolean) | undefined;

/** Matches names as SCAN's MATCH does: byte by byte, and in time bounded by the two lengths. */
export function globMatcher(glob: string): (name: Uint8Array) => boolean {
  const tokens = tokenize(toBytes(glob));
  return (name) => {
    // The server gives up on an empty name at once, and takes a lone star for no glob at all.
    if (name.length === 0) return glob === "*" || glob === "";
    let [next, afterStar, resumeAt] = [0, -1, 0];
    for (let at = 0; at < name.length;) {
      if (next < tokens.length && !tokens[next]) {
        if (++next === tokens.length) return true;
        [afterStar, resumeAt] = [next, at];
      } else if (tokens[next]?.(name[at])) [next, at] = [next + 1, at + 1];
      else if (afterStar >= 0) [next, at] = [afterStar, ++resumeAt];
      else return false;
    }
    return tokens.slice(next).every((token) => !token);
  };
}

function tokenize(glob: Uint8Array): Token[] {
  const tokens: Token[] = [];
  for (let at = 0; at < glob.length; at++) {
    if (glob[at] === STAR) tokens.push(undefined);
    else if (glob[at] === ANY) tokens.push(() => true);
    else if (glob[at] !== OPEN) {
      const literal = glob[glob[at] === ESCAPE && at + 1 < glob.length ? ++at : at];
      tokens.push((byte) => byte === literal);
    } else {
      const isNegated = glob[++at] === NOT;
      const ranges: number[][] = [];
      for (at += Number(isNegated); at < glob.length && glob[at] !== CLOSE; at++) {
        if (glob[at] === ESCAPE && at + 1 < glob.length) ranges.push([glob[++at]]);
        else if (glob[at + 1] !== RANGE || at + 2 >= glob.length) ranges.push([glob[at]]);
        else ranges.push([glob[at], glob[at += 2]].sort((a, b) => a - b));
      }
      tokens.push((byte) =>
        ranges.some(([low, high = low]) => byte >= low && byte <= high) !== isNegated
      );
    }
  }
  return tokens;
}
