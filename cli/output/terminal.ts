import type { Progress } from "../../kv/mod.ts";

const REDRAW_MS = 100;
const CLEAR_LINE = "\r\x1b[K";
const SIZE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const utf8 = new TextEncoder();

/** Options with which `Deno.inspect` leaves nothing out. */
export const IN_FULL = { depth: Infinity, iterableLimit: Infinity, strAbbreviateSize: Infinity };

let showsProgress = false;

/** Escapes what could move the cursor or reorder text. The escapes are valid in JSON too. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Messages can repeat an argument, and an argument can be a URL with a password. */
export function redactLogins(text: string): string {
  return text.replace(/(:\/\/)\S*@/g, "$1");
}

/** Prints one line on stderr, in the place of any progress line. */
export function say(line: string): void {
  clearProgress();
  console.error("%s", printable(redactLogins(line)));
}

export function formatCount(count: number): string {
  return count.toLocaleString("en");
}

/** As in "1 key" and "1,500 keys". */
export function pluralize(count: number, noun = "key"): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), SIZE_UNITS.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${SIZE_UNITS[power]}`;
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
