import { formatCount, printable, redactLogins } from "../../formats/text.ts";
import type { Progress } from "../../kv/mod.ts";

export { formatCount, formatSize, pluralize, printable, redactLogins } from "../../formats/text.ts";

const REDRAW_MS = 100;
const CLEAR_LINE = "\r\x1b[K";
const utf8 = new TextEncoder();

/** Options with which `Deno.inspect` leaves nothing out. */
export const IN_FULL = { depth: Infinity, iterableLimit: Infinity, strAbbreviateSize: Infinity };

let showsProgress = false;

/** Prints one line on stderr, in the place of any progress line. */
export function say(line: string): void {
  clearProgress();
  console.error("%s", printable(redactLogins(line)));
}

/** A listener that keeps one line of stderr up to date, if stderr is a terminal. */
export function progressLine(label: string): (progress: Progress & { read?: number }) => void {
  const start = performance.now();
  let drawnAt = -Infinity;
  return ({ done, failed, read = 0 }) => {
    const now = performance.now();
    if (now - drawnAt < REDRAW_MS || !Deno.stderr.isTerminal()) return;
    drawnAt = now;
    showsProgress = true;
    const rate = formatCount(Math.round((done || read) / (now - start) * 1000));
    const state = done === 0 && read > 0
      ? `${formatCount(read)} read`
      : `${formatCount(done)} done`;
    const failures = failed > 0 ? `, ${formatCount(failed)} failed` : "";
    Deno.stderr.writeSync(utf8.encode(`${CLEAR_LINE}${label}: ${state}${failures}, ${rate}/s`));
  };
}

export function clearProgress(): void {
  if (showsProgress) Deno.stderr.writeSync(utf8.encode(CLEAR_LINE));
  showsProgress = false;
}

/** Rows of a name, some numbers and a note, in columns. An empty column is left out. */
export function alignColumns(rows: string[][]): string[] {
  const widths = rows[0].map((_, column) =>
    rows.reduce((width, row) => Math.max(width, row[column].length), 0)
  );
  return rows.map(([name, ...cells]) => {
    const note = cells.pop();
    const numbers = cells.map((cell, column) => cell.padStart(widths[column + 1]));
    return [name.padEnd(widths[0]), ...numbers, note].filter(Boolean).join("  ").trimEnd();
  });
}
