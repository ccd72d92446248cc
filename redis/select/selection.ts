import { schedule } from "../../core/bulk/scheduler.ts";
import { textIfExact, toBytes } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import type { RedisOperation } from "../outcome.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import { NameSet } from "../../core/name_set.ts";
import { toGlobs } from "../verbs/arguments.ts";
import { scanPages } from "../verbs/scan_pages.ts";
import { globMatcher } from "./glob.ts";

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
  async *pages(store: RedisStore, operation: RedisOperation): AsyncGenerator<Uint8Array[], void> {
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
    { store, operation }: Endpoint,
    use: (names: RawArgument[]) => Promise<void>,
    seen: NameSet = new NameSet(),
  ): Promise<void> {
    const prefixBytes = toBytes(store.keyPrefix).length;
    const job = (names: RawArgument[]) => ({ key: "", names, bytes: 0, keyBytes: 0, alone: true });
    const target = {
      limits: { count: 1, bytes: Infinity, keyBytes: Infinity },
      send: ([{ names }]: ReturnType<typeof job>[]) => use(names),
    };
    await schedule(operation, target, async (add) => {
      for await (const page of this.pages(store, operation)) {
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
