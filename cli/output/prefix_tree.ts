import type { PrefixCount } from "../../kv/mod.ts";
import { formatKey } from "../keys.ts";
import { formatCount, formatSize, printable } from "./terminal.ts";

const WIDEST_COLUMN = 48;
const BAR_WIDTH = 20;

/** A prefix under the name of its last part, with the largest prefixes below it. */
export interface Branch extends Pick<PrefixCount, "count" | "others" | "bytes"> {
  name: string;
  prefixes: Branch[];
  /** At the root, with sizes. */
  largest?: { key: Deno.KvKey; bytes: number }[];
}

/** `nameOf` gives the name of each prefix below the root. */
export function toBranch<Prefix>(
  { count, bytes, prefixes, others }: PrefixCount<Prefix>,
  name: string,
  nameOf: (prefix: Prefix) => string,
): Branch {
  const below = prefixes.map((one) => toBranch(one, nameOf(one.prefix), nameOf));
  return { name, count, bytes, prefixes: below, others };
}

export function drawTree(root: Branch): string[] {
  const rows = [...rowsOf(root, "", "")];
  const widest = rows.reduce((width, { label }) => Math.max(width, label.length), 0);
  const digits = formatCount(root.count).length;
  const lines = rows.map(({ label, count, bytes }) => {
    const line = `${label.padEnd(Math.min(widest, WIDEST_COLUMN))}  ${
      formatCount(count).padStart(digits)
    }`;
    if (bytes === undefined) return line;
    return `${line}  ${sizeColumn(bytes)}  ${drawBar(bytes / root.bytes! || 0)}`.trimEnd();
  });
  const largest = root.largest?.map(({ key, bytes }) => `${sizeColumn(bytes)}  ${formatKey(key)}`);
  return largest?.length ? [...lines, "", "Largest entries:", ...largest] : lines;
}

function sizeColumn(bytes: number): string {
  return formatSize(bytes).padStart("1000.0 kB".length);
}

function drawBar(share: number): string {
  const eighths = Math.ceil(share * BAR_WIDTH * 8);
  return "█".repeat(eighths >> 3) + ["", ..."▏▎▍▌▋▊▉"][eighths & 7];
}

function* rowsOf(
  { name, count, bytes, prefixes, others }: Branch,
  lead: string,
  indent: string,
): Generator<{ label: string; count: number; bytes?: number }> {
  yield { label: lead + printable(name), count, bytes };
  const otherBytes = bytes && prefixes.reduce((left, one) => left - one.bytes!, bytes);
  const below = others
    ? [...prefixes, { name: "(others)", count: others, bytes: otherBytes, prefixes: [] }]
    : prefixes;
  for (const [index, branch] of below.entries()) {
    const [twig, trunk] = index === below.length - 1 ? ["└─ ", "   "] : ["├─ ", "│  "];
    yield* rowsOf(branch, indent + twig, indent + trunk);
  }
}
