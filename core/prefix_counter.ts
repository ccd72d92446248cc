// Ids make as many prefixes as there are keys. Keys past these bounds count only for their parents.
const MOST_ON_A_LEVEL = 100_000;
const MOST_BELOW_A_PREFIX = 10_000;

/** Options of `countPrefixes`. */
export interface PrefixOptions {
  /**
   * How many levels to count below the selected prefix.
   * @default {2}
   */
  depth?: number;
  /**
   * The most prefixes to give below each prefix.
   * @default {20}
   */
  limit?: number;
}

/** How many keys a prefix has, and the largest prefixes below it. */
export interface PrefixCount<Prefix = Deno.KvKey> {
  /** The whole prefix. It is empty at the root. */
  prefix: Prefix;
  /** The keys under it, and the key that equals it. */
  count: number;
  /** The prefixes that are one part longer, the largest first. */
  prefixes: PrefixCount<Prefix>[];
  /** The keys that are under none of `prefixes`. Absent if there are none, or no `prefixes`. */
  others?: number;
  /** With `sizes`: the bytes of its keys and their values. */
  bytes?: number;
}

interface Node {
  count: number;
  bytes: number;
  /** Whether any key is longer than this prefix. */
  hasLonger?: boolean;
  children?: Map<string, Node>;
}

/** Counts keys by their prefixes, in bounded memory. Every count that it gives is exact. */
export class PrefixCounter {
  readonly #root: Node = { count: 0, bytes: 0 };
  readonly #nodesByLevel: number[] = [];
  readonly #depth: number;
  readonly #limit: number;

  /** `selectedDepth` is the number of parts in the prefix that the keys were selected by. */
  constructor(selectedDepth: number, { depth = 2, limit = 20 }: PrefixOptions) {
    if (![depth, limit].every((number) => Number.isInteger(number) && number > 0)) {
      throw new TypeError("depth and limit must be whole numbers, 1 or more");
    }
    this.#depth = selectedDepth + depth;
    this.#limit = limit;
  }

  /** Counts a key, whose parts joined must give the key. A `count` of 0 only adds to its bytes. */
  add(parts: string[], bytes = 0, count = 1): void {
    let node: Node | undefined = this.#root;
    for (let level = 0; node; level++) {
      node.count += count;
      node.bytes += bytes;
      if (level === parts.length) return;
      node.hasLonger = true;
      if (level === this.#depth) return;
      node = node.children?.get(parts[level]) ?? this.#newChild(node, parts[level], level);
    }
  }

  /**
   * The tree of counts. A whole key is not shown as a prefix, unless it has only one part.
   * `toPrefix` is given the joined parts of each prefix. With `sizes`, bytes say what is largest.
   */
  result<Prefix>(toPrefix: (joined: string) => Prefix, sizes = false): PrefixCount<Prefix> {
    const visit = (node: Node, joined: string): PrefixCount<Prefix> => {
      const prefixes = [...node.children ?? []]
        .filter(([, child]) => child.hasLonger || node === this.#root)
        .sort(([a, first], [b, second]) =>
          second.bytes - first.bytes || second.count - first.count || (a < b ? -1 : 1)
        )
        .slice(0, this.#limit)
        .map(([part, child]) => visit(child, joined + part));
      const others = prefixes.reduce((left, { count }) => left - count, node.count);
      const counted = {
        prefix: toPrefix(joined),
        count: node.count,
        ...sizes && { bytes: node.bytes },
        prefixes,
      };
      return prefixes.length > 0 && others > 0 ? { ...counted, others } : counted;
    };
    return visit(this.#root, "");
  }

  #newChild(parent: Node, part: string, level: number): Node | undefined {
    const children = parent.children ??= new Map();
    const onLevel = this.#nodesByLevel[level] ?? 0;
    if (onLevel >= MOST_ON_A_LEVEL || (level > 0 && children.size >= MOST_BELOW_A_PREFIX)) return;
    this.#nodesByLevel[level] = onLevel + 1;
    const child = { count: 0, bytes: 0 };
    children.set(part, child);
    return child;
  }
}
