import {
  type ByteText,
  isOneKey,
  type ReadRange,
  type StoredEntry,
} from "../../../database/codec/stored.ts";
import type { Database } from "../database.ts";
import type { ReadGuard } from "./durability.ts";
import { MARK } from "../layout.ts";

export interface Page {
  entries: StoredEntry[];
  /** The last key looked at, if the script stopped short of both the limit and the range's end. */
  stoppedAt?: ByteText;
}

/** One call's ranges, which are read as one snapshot. */
export interface Read {
  ranges: ReadRange[];
  isEventual: boolean;
  resolve(pages: Page[]): void;
  reject(error: unknown): void;
  /** Set as a strong read is sent, unless it has nothing to wait for. */
  guard?: ReadGuard;
  /** Set once it has had to start over. */
  deadline?: number;
}

/**
 * Hands out what a read found once that is neither stale nor in danger of being undone. If the
 * primary changes meanwhile, the read goes to `sendAgain`.
 */
export function answerWhenSafe(
  database: Database,
  read: Read,
  pages: Page[],
  deletes: string | undefined,
  sendAgain: (read: Read) => void,
): void {
  const { guard, ranges, deadline } = read;
  const version = guard?.wantsDeletes ? lastChange(ranges, pages, deletes) : Infinity;
  const found = guard?.wait(version, deadline)?.then(() => pages);
  if (!found) return read.resolve(pages);
  const again = (deadline: number) =>
    new Promise<Page[]>((resolve, reject) => sendAgain({ ...read, deadline, resolve, reject }));
  const answer = deadline
    ? found
    : database.repeat((isRepeat, deadline) => isRepeat ? again(deadline) : found);
  database.track(answer.then(read.resolve, read.reject));
}

const VERSION_LENGTH = 16;

/**
 * The version of the last commit that `pages` depend on: one that wrote an entry in them, or that
 * may have deleted one from them. `deletes` is the text that lua/in_sync.ts gave along with them.
 */
function lastChange(ranges: ReadRange[], pages: Page[], deletes = ""): number {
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
