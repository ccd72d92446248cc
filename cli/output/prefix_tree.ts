import { formatCount, printable } from "./terminal.ts";

// Ids make as many prefixes as there are keys. Keys past these bounds count only for their parents.
const MOST_ON_A_LEVEL = 100_000;
const MOST_BELOW_A_PREFIX = 10_000;
const WIDEST_COLUMN = 48;

interface Node {
  count: number;
  /** Keys that go on below it. */
  longer: number;
  children?: Map<string, Node>;
}

/** A prefix, with the largest of those below it. */
export interface Branch {
  name: string;
  count: number;
  prefixes: Branch[];
  /** Keys under it that are in none of its `prefixes`, if it has any. */
  others?: number;
}

/** Counts keys by their prefixes, in bounded memory. Every count that it shows is exact. */
export class PrefixTree {
  readonly #root: Node = { count: 0, longer: 0 };
  readonly #nodesByLevel: number[] = [];
  readonly #depth: number;

  constructor(depth: number) {
    this.#depth = depth;
  }

  add(parts: string[]): void {
    let node: Node | undefined = this.#root;
    for (let level = 0; node; level++) {
      node.count++;
      if (level === parts.length) return;
      node.longer++;
      if (level === this.#depth) return;
      node = node.children?.get(parts[level]) ?? this.#newChild(node, parts[level], level);
    }
  }

  /** At most `limit` prefixes below each. A key's last part is no prefix, but for the first level. */
  largest(name: string, limit: number, node: Node = this.#root): Branch {
    const prefixes = [...node.children ?? []]
      .filter(([, child]) => child.longer > 0 || node === this.#root)
      .sort(([a, first], [b, second]) => second.count - first.count || (a < b ? -1 : 1))
      .slice(0, limit)
      .map(([name, child]) => this.largest(name, limit, child));
    const others = prefixes.reduce((left, { count }) => left - count, node.count);
    return { name, count: node.count, prefixes, others: prefixes[0] && others || undefined };
  }

  #newChild(parent: Node, name: string, level: number): Node | undefined {
    const children = parent.children ??= new Map();
    const onLevel = this.#nodesByLevel[level] ?? 0;
    if (onLevel >= MOST_ON_A_LEVEL || (level > 0 && children.size >= MOST_BELOW_A_PREFIX)) return;
    this.#nodesByLevel[level] = onLevel + 1;
    const child = { count: 0, longer: 0 };
    children.set(name, child);
    return child;
  }
}

export function drawTree(root: Branch): string[] {
  const rows = [...rowsOf(root, "", "")];
  const widest = rows.reduce((width, { label }) => Math.max(width, label.length), 0);
  const digits = formatCount(root.count).length;
  return rows.map(({ label, count }) =>
    `${label.padEnd(Math.min(widest, WIDEST_COLUMN))}  ${formatCount(count).padStart(digits)}`
  );
}

function* rowsOf(
  { name, count, prefixes, others }: Branch,
  lead: string,
  indent: string,
): Generator<{ label: string; count: number }> {
  yield { label: lead + printable(name), count };
  const below = others
    ? [...prefixes, { name: "(others)", count: others, prefixes: [] }]
    : prefixes;
  for (const [index, branch] of below.entries()) {
    const [twig, trunk] = index === below.length - 1 ? ["└─ ", "   "] : ["├─ ", "│  "];
    yield* rowsOf(branch, indent + twig, indent + trunk);
  }
}
