import type { Page } from "../../../database/backend.ts";
import { isOneKey, type ReadRange } from "../../../database/codec/stored.ts";
import { MARK } from "../layout.ts";

const VERSION_LENGTH = 16;

/**
 * The version of the last commit that `pages` depend on: one that wrote an entry in them, or that
 * may have deleted one from them. `deletes` is the text that lua/in_sync.ts gave along with them.
 */
export function lastChange(ranges: ReadRange[], pages: Page[], deletes = ""): number {
  let last = 0;
  ranges.forEach((range, index) => {
    const { entries, stoppedAt } = pages[index];
    for (const { versionstamp } of entries) {
      last = Math.max(last, Number(versionstamp.slice(0, VERSION_LENGTH)));
    }
    if (isOneKey(range) && entries.length > 0) return;
    const edge = entries.length === range.limit ? entries.at(-1)!.key : stoppedAt;
    const end = edge === undefined || range.reverse ? range.end : edge;
    const start = edge === undefined || !range.reverse ? range.start : edge;
    last = Math.max(last, lastDelete(start, end, deletes));
  });
  return last;
}

function lastDelete(start: string, end: string, deletes: string): number {
  const [version, head = "", ...listed] = deletes.split(MARK);
  const [floor, listedUpTo] = head.split(":");
  if (Number(listedUpTo) !== Number(version)) return Number(version);
  const last = listed.findLast((item) => {
    const key = item.slice(VERSION_LENGTH);
    return key >= start && key <= end;
  });
  return Number(last?.slice(0, VERSION_LENGTH) ?? floor);
}
