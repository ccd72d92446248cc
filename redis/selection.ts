import { schedule } from "../core/bulk/scheduler.ts";
import { NameSet } from "../core/name_set.ts";
import { textIfExact, toBytes } from "./bytes.ts";
import type { Endpoint } from "./endpoint.ts";
import { scanPages } from "./pages.ts";
import type { RawArgument } from "./store.ts";
import { toGlobs } from "./verbs/arguments.ts";

type Matcher = (name: Uint8Array) => boolean;

/** The keys that any selector matches and no exclusion does. Names are without the client's prefix. */
export class RedisSelection {
  /** What SCAN is asked for. */
  readonly #glob: string;
  readonly #only: Matcher[];
  readonly #excluded: Matcher[];

  constructor(...parameters: Parameters<typeof toGlobs>) {
    const { only, excluded } = toGlobs(...parameters);
    this.#glob = only.length === 1 ? only[0] : `${commonStart(only)}*`;
    this.#only = only.map(globMatcher);
    this.#excluded = excluded.map(globMatcher);
  }

  has(name: RawArgument): boolean {
    if (this.#glob === "*" && this.#only.length + this.#excluded.length === 1) return true;
    const bytes = toBytes(name);
    const matches = (matcher: Matcher) => matcher(bytes);
    return this.#only.some(matches) && !this.#excluded.some(matches);
  }

  /** The selected keys of a store, by their names with the client's prefix. Keys may repeat. */
  async *pages({ store, operation }: Endpoint): AsyncGenerator<Uint8Array[], void> {
    const prefixBytes = toBytes(store.keyPrefix).length;
    const isLeftToServer = this.#only.length + this.#excluded.length === 1;
    for await (const page of scanPages(store, operation, this.#glob)) {
      yield isLeftToServer ? page : page.filter((name) => this.has(name.subarray(prefixBytes)));
    }
  }

  /**
   * Gives `use` the selected names of a store that are not in `seen`, and adds them to it. Several
   * pages are in use at once.
   */
  async forEachPage(
    end: Endpoint,
    use: (names: RawArgument[]) => Promise<void>,
    seen: NameSet = new NameSet(),
  ): Promise<void> {
    const prefixBytes = toBytes(end.store.keyPrefix).length;
    const job = (names: RawArgument[]) => ({ key: "", names, bytes: 0, keyBytes: 0, alone: true });
    const target = {
      limits: { count: 1, bytes: Infinity, keyBytes: Infinity },
      send: ([{ names }]: ReturnType<typeof job>[]) => use(names),
    };
    await schedule(end.operation, target, async (add) => {
      for await (const page of this.pages(end)) {
        const names: RawArgument[] = [];
        for (const found of page) {
          const name = prefixBytes > 0 ? found.subarray(prefixBytes) : found;
          if (seen.add(name)) names.push(textIfExact(name));
        }
        if (names.length > 0) await add([names], job);
      }
    });
  }
}

/** The plain characters that all of `globs` start with. One SCAN then serves them all. */
function commonStart([first, ...others]: string[]): string {
  let start = "";
  for (const character of /^[^\\*?[]*/.exec(first)![0]) {
    if (!others.every((glob) => glob.startsWith(start + character))) break;
    start += character;
  }
  return start;
}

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
