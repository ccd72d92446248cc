// What the command line says about the points of a backup.
import { formatDuration } from "../../formats/text.ts";
import {
  type BackupHistory,
  type HistoryStep,
  lastWarning,
  LONG_GAP_MS,
} from "../../kv/backup/history.ts";
import { formatTime, timeZone } from "../time.ts";
import { alignColumns, formatCount, pluralize, say } from "./terminal.ts";

const BAR_WIDTH = 30;
const GAPS_SHOWN = 10;

/** Says which point was taken for `asked`, or for now, and what makes that one doubtful. */
export function sayPoint(path: string, point: { at: Date; checkedAt: Date }, asked?: Date): void {
  say(`Using the point of ${formatTime(point.at)} (${timeZone()}).`);
  sayGap(point.checkedAt, asked);
  const warning = lastWarning(path, point.at);
  if (warning) say(`At ${formatTime(warning.at)}: ${warning.text}.`);
}

export function sayGap(checkedAt: Date, asked?: Date): void {
  const gap = (asked?.getTime() ?? Date.now()) - checkedAt.getTime();
  if (gap <= LONG_GAP_MS) return;
  say(
    `There is a gap of ${formatDuration(gap)} before ${
      asked ? formatTime(asked) : "now"
    }: no pass ` +
      `was recorded after ${formatTime(checkedAt)}.`,
  );
}

export function describeHistory(history: BackupHistory): string[] {
  const { from, to, points, keep, gaps, warnings } = history;
  const age = formatDuration(Math.max(0, Date.now() - to.getTime()));
  return [
    `From  ${formatTime(from)} (${timeZone()})`,
    `To    ${formatTime(to)}, the last pass, ${age} ago`,
    `${pluralize(points, "point")}, kept ${
      keep === Infinity ? "for ever" : `for ${formatDuration(keep)}`
    }.`,
    ...limitsOf(history),
    ...gaps.length > GAPS_SHOWN ? [`${pluralize(gaps.length, "gap")}, of which the last are:`] : [],
    ...gaps.slice(-GAPS_SHOWN).map(({ from, to }) =>
      `A gap of ${formatDuration(to.getTime() - from.getTime())} after ${formatTime(from)}.`
    ),
    ...warnings.map(({ at, text }) => `At ${formatTime(at)}: ${text}.`),
    "",
    ...chart(history),
  ];
}

/** What a source could not give. */
export function limitsOf(
  { hasQueue, isExact }: Pick<BackupHistory, "hasQueue" | "isExact">,
): string[] {
  return [
    ...hasQueue ? [] : ["The source shows no queue and no expiry, so the backup has neither."],
    ...isExact
      ? []
      : ["The source has no snapshots, so a point can mix the states during its pass."],
  ];
}

/** A bar has "#" for entries that changed, "+" for those added and "-" for those deleted. */
function chart({ steps, gaps }: BackupHistory): string[] {
  const total = ({ added, changed, deleted }: HistoryStep) => added + changed + deleted;
  const scale = BAR_WIDTH / Math.max(1, ...steps.map(total));
  const rows = steps.map((step) => {
    const { from, to, added, changed, deleted, messages } = step;
    const bar = Object.entries({ "#": changed, "+": added, "-": deleted })
      .map(([mark, count]) => mark.repeat(Math.ceil(count * scale))).join("");
    const isGap = gaps.some((gap) => gap.from <= from && gap.to >= to);
    const counts = [changed, added, deleted, messages].map(formatCount);
    return [
      formatTime(from).slice(0, 19).replace("T", " "),
      ...counts,
      isGap ? "(not recorded)" : bar,
    ];
  });
  return alignColumns([["From", "# changed", "+ added", "- deleted", "messages", ""], ...rows]);
}
