// Times and durations as the command line reads and prints them.
import { InvalidArgumentError } from "commander";

const UNITS: [RegExp, number][] = [
  [/^(ms|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
  [/^(w|weeks?)$/, 604_800_000],
];
const AMOUNT = /(\d+(?:\.\d+)?)\s*([a-z]+)\s*/gy;
const CLOCK = String.raw`(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?`;
const TIME_OF_DAY = new RegExp(`^${CLOCK}$`);
const DATE_TIME = new RegExp(
  String
    .raw`^(\d{4})-(\d\d)-(\d\d)(?:[t ]${CLOCK}\s*(z|utc|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?)?$`,
);
/** ISO 8601's form without separators, as in 20260305T140400Z. */
const BASIC_FORM = /^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)?/;

/** Milliseconds, from text such as "30d" or "1h 30m". */
function toDuration(text: string): number | undefined {
  let [total, read] = [0, 0];
  for (const [whole, amount, unit] of text.matchAll(AMOUNT)) {
    total += Number(amount) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? NaN);
    read += whole.length;
  }
  return read > 0 && read === text.length && Number.isFinite(total) ? Math.round(total) : undefined;
}

export function parseKeep(text: string): number {
  const duration = text === "forever" ? Infinity : toDuration(text.trim().toLowerCase());
  if (duration) return duration;
  throw new InvalidArgumentError(
    "It must be a length of time such as 90m, 12h or 30d, or forever.",
  );
}

/** A time without a zone is local, and one without a date is the last time that the clock showed it. */
export function parseTime(text: string, now: Date = new Date()): Date {
  const time = toTime(text.trim().toLowerCase(), now);
  if (time && !Number.isNaN(time.getTime())) return time;
  throw new InvalidArgumentError(
    "It must be a time such as 2026-03-05T14:04:00Z, 14:04 or '10m ago'.",
  );
}

function toTime(text: string, now: Date): Date | undefined {
  if (text === "now") return now;
  if (text.endsWith("ago")) return new Date(now.getTime() - (toDuration(text.slice(0, -3)) ?? NaN));
  const today = TIME_OF_DAY.exec(text);
  if (today) {
    const clock = toClock(today.slice(1));
    const on = (daysAgo: number) =>
      clock && new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo, ...clock);
    return on(0)! <= now ? on(0) : on(1);
  }
  const parts = DATE_TIME.exec(
    text.replace(
      BASIC_FORM,
      (_, ...n) => `${n[0]}-${n[1]}-${n[2]}t${n[3]}:${n[4]}:${n[5] ?? "00"}`,
    ),
  );
  if (!parts) return undefined;
  const [year, month, day] = [Number(parts[1]), Number(parts[2]) - 1, Number(parts[3])];
  const [clock, zone] = [toClock(parts.slice(4, 8)), parts[8]];
  // Date would take February 30 for a day in March.
  if (!clock || new Date(Date.UTC(year, month, day)).getUTCMonth() !== month) return undefined;
  if (!zone) return new Date(year, month, day, ...clock);
  const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  const offset = (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
  return new Date(Date.UTC(year, month, day, ...clock) - offset * 60_000);
}

function toClock([hour = "0", minute = "0", second = "0", fraction = ""]: string[]) {
  const clock = [hour, minute, second, fraction.padEnd(3, "0").slice(0, 3)].map(Number);
  return clock[0] < 24 && clock[1] < 60 && clock[2] < 60 ? clock : undefined;
}

/** ISO 8601 in local time, with its offset. `parseTime` reads it back exactly. */
export function formatTime(time: Date): string {
  const offset = -time.getTimezoneOffset();
  const local = new Date(time.getTime() + offset * 60_000).toISOString().slice(0, -1);
  const [hours, minutes] = [Math.trunc(Math.abs(offset) / 60), Math.abs(offset) % 60]
    .map((part) => `${part}`.padStart(2, "0"));
  return `${local}${offset < 0 ? "-" : "+"}${hours}:${minutes}`;
}

/** As in "Europe/Berlin". */
export function timeZone(): string {
  return new Intl.DateTimeFormat().resolvedOptions().timeZone ?? "local time";
}
