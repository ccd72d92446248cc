import type { Page } from "../../../database/backend.ts";
import type { ReadRange } from "../../../database/codec/stored.ts";
import type { Database } from "../database.ts";
import type { ReadGuard } from "./durability.ts";
import { lastChange } from "./last_change.ts";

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
