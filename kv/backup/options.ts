// The arguments of the functions on a backup.
import type { BulkOptions } from "../../core/bulk/types.ts";
import type { ExcludeOptions } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import type { FollowPass } from "../transfer/mirror/pass_loop.ts";

/** Options of {@linkcode backup}. The file remembers `keep`, `selector` and `exclude`. */
export interface RecordOptions extends BulkOptions, ExcludeOptions {
  /**
   * The entries to record. A file keeps the selection of its first point, and refuses another.
   * @default {{ prefix: [] }}
   */
  selector?: KvSelectors;
  /**
   * Keep adding a point after each change until this signal aborts, then make a last pass and
   * resolve. The pace is that of a copy that follows. A pass that fails is tried again.
   */
  follow?: AbortSignal;
  /**
   * For how many milliseconds history is kept. `Infinity` keeps all of it.
   * @default {30 days}
   */
  keep?: number;
  /** Called after each pass, also one that failed. Log its `warning` and its `error`. */
  onPass?(pass: FollowPass): void;
}

/** What happened to a key between two points of a backup. */
export interface KeyChange<Value = unknown> {
  /** The key. */
  key: Deno.KvKey;
  /** What the writes of that time come to. */
  kind: "added" | "changed" | "deleted";
  /** The value that an undo puts back. Undefined if the key was added. */
  before?: Value;
  /** The value that the change left. Undefined if the key was deleted. */
  after?: Value;
  /** `after`, or the last value of a key that was deleted. */
  last?: Value;
  /** How many versions the key got in that time. An undo takes back all of them. */
  writes: number;
}

/** Options of {@linkcode undoChanges}. */
export interface UndoOptions<Value = unknown> extends BulkOptions, ExcludeOptions {
  /** Keys go back to what they were at the last point up to this time. */
  from: Date;
  /**
   * The changes to undo end at the last point up to this time.
   * @default {the latest point}
   */
  to?: Date;
  /**
   * The keys to undo.
   * @default {{ prefix: [] }}
   */
  selector?: KvSelectors;
  /** Only the changes for which this gives true are undone. */
  filter?(change: KeyChange<Value>): boolean | Promise<boolean>;
  /**
   * Ask `filter` about each version of a key, from the last one back, and undo only those up to the
   * first that it refuses. A good write just before a bad one then stays.
   * @default {false}
   */
  eachVersion?: boolean;
  /**
   * Read and check everything, write nothing, and give the result that a real run would.
   * @default {false}
   */
  dryRun?: boolean;
  /**
   * Told each change that passes `filter`, before any write of it. It is to be undone, or the key
   * is back already, or the key has been written since. After a race it is told again.
   */
  onChange?(change: KeyChange<Value> & { outcome: "undo" | "done" | "conflict" }): void;
}

export function checkPath(path: unknown): void {
  if (typeof path !== "string" || !path) throw new TypeError("Expected the path of a backup");
}

export function checkDate(date: unknown, name: string): void {
  if (date instanceof Date && !Number.isNaN(date.getTime())) return;
  throw new TypeError(`${name} must be a valid Date`);
}
