// Numbers and text as people read them, on a terminal or on a page.
const SIZE_UNITS = ["B", "kB", "MB", "GB", "TB"];
const TIME_UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000]] as const;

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

/** As in "59 min". It takes the largest unit that fits twice, so that little is rounded away. */
export function formatDuration(duration: number): string {
  const [unit, ms] = TIME_UNITS.find(([, ms]) => duration >= 2 * ms) ?? ["s", 1000];
  return `${Math.round(duration / ms)} ${unit}`;
}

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

/** At most `length` characters, the last of which shows that there were more. */
export function shorten(text: string, length: number): string {
  if (text.length <= length) return text;
  return `${text.slice(0, length - 1).replace(/\p{Surrogate}$/u, "")}…`;
}
