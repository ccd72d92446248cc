import type { Mark } from "./mark.ts";

const GAPS_NAMED = 3;

type Run = [first: number, last: number];

/** Finds the lines that an input lacks. It may hold several exports, and lines in any order. */
export class RollCall {
  readonly #exports = new Map<string, { runs: Run[]; length?: number }>();

  note({ id, line, last }: Mark): void {
    let found = this.#exports.get(id);
    if (!found) this.#exports.set(id, found = { runs: [] });
    const run = found.runs.at(-1);
    if (run?.[1] === line - 1) run[1] = line;
    else found.runs.push([line, line]);
    if (last) found.length = line;
  }

  /** One sentence for each export that is not all there. */
  *complaints(): Generator<string> {
    for (const { runs, length } of this.#exports.values()) {
      const gaps: string[] = [];
      let reached = 0;
      for (const [first, last] of runs.sort(([a], [b]) => a - b)) {
        if (first === reached + 2) gaps.push(`line ${reached + 1}`);
        else if (first > reached + 2) gaps.push(`lines ${reached + 1} to ${first - 1}`);
        reached = Math.max(reached, last);
      }
      const lacks = gaps.slice(0, GAPS_NAMED);
      if (gaps.length > GAPS_NAMED) lacks.push(`lines in ${gaps.length - GAPS_NAMED} more places`);
      if (length === undefined) lacks.push(`everything after line ${reached}`);
      if (lacks.length === 0) continue;
      const total = length === undefined ? "" : ` of its ${length}`;
      yield `The backup is incomplete: it lacks ${lacks.join(", and ")}${total}`;
    }
  }
}
