import type { Mark } from "./mark.ts";

const GAPS_NAMED = 3;

/**
 * Finds the lines that an input lacks. It may hold several exports, and lines in any order. Every
 * line but the last adds one to the count of the line after it, and every line but the first takes
 * one from its own count, so only the edges of a gap are left with a count.
 */
export class MissingLines {
  /** The counts that are not zero, by export and line. */
  readonly #open = new Map<string, Map<number, number>>();

  note({ id, line, last }: Mark): void {
    let open = this.#open.get(id);
    if (!open) this.#open.set(id, open = new Map());
    if (line > 1) add(open, line, -1);
    if (!last) add(open, line + 1, 1);
  }

  /** One sentence for each export that is not all there. */
  *messages(): Generator<string> {
    for (const open of this.#open.values()) {
      const gaps: string[] = [];
      let from: number | undefined;
      for (const [line, balance] of [...open].sort(([a], [b]) => a - b)) {
        if (balance > 0) from ??= line;
        else {
          from ??= 1;
          gaps.push(from === line - 1 ? `line ${from}` : `lines ${from} to ${line - 1}`);
          from = undefined;
        }
      }
      const lacks = gaps.slice(0, GAPS_NAMED);
      if (gaps.length > GAPS_NAMED) lacks.push(`lines in ${gaps.length - GAPS_NAMED} more places`);
      if (from !== undefined) lacks.push(`everything after line ${from - 1}`);
      if (lacks.length > 0) yield `The export is incomplete: it lacks ${lacks.join(", and ")}`;
    }
  }
}

function add(balances: Map<number, number>, line: number, change: number): void {
  const balance = (balances.get(line) ?? 0) + change;
  if (balance === 0) balances.delete(line);
  else balances.set(line, balance);
}
