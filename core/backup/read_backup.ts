import type { Operation } from "../bulk/operation.ts";
import { type Backup, backupBytes } from "./backup_bytes.ts";
import { type Line, LineSplitter } from "./line_splitter.ts";
import { ForeignLine, readMark, type StoreKind } from "./mark.ts";
import { parseLine } from "./parse_line.ts";
import { RollCall } from "./roll_call.ts";

/** A file that begins with this many bad lines is not a backup. */
const BAD_START_LINES = 100;

/** How one kind of store reads a line. Both functions throw for a bad one, quoting none of it. */
export interface LineFormat<Key, Item> {
  store: StoreKind;
  /** The failed key that stands for a line whose own is unreadable, and for missing lines. */
  noKey: Key;
  key(json: Record<string, unknown>): Key;
  /** Nothing leaves the line out. `line` is its number in the input. */
  item(json: Record<string, unknown>, key: Key, line: number): Item | undefined;
}

/**
 * The items of a backup, some at a time and in its order. A bad line is a failed key of
 * `operation`, and so, at the end, are lines that are missing. It throws for input that is no
 * backup for this kind of store, and for input without a line if `allowEmpty` is false.
 */
export async function* readBackup<Key, Item>(
  backup: Backup,
  operation: Operation<Key>,
  format: LineFormat<Key, Item>,
  allowEmpty = true,
): AsyncGenerator<Item[], void> {
  const splitter = new LineSplitter();
  const rollCall = new RollCall();
  let anyGoodLine = false;
  let badLines = 0;

  function read(lines: Iterable<Line>): Item[] {
    const items: Item[] = [];
    for (const line of lines) {
      let key = format.noKey;
      try {
        const json = parseLine(line);
        if (!json) continue;
        const mark = readMark(json, format.store);
        if (mark) rollCall.note(mark);
        key = format.key(json);
        const item = format.item(json, key, splitter.number);
        if (item !== undefined) items.push(item);
        anyGoodLine = true;
      } catch (cause) {
        if (cause instanceof ForeignLine && !anyGoodLine) throw new TypeError(cause.message);
        const message = `Line ${splitter.number}: ${(cause as Error).message}`;
        operation.fail(key, new SyntaxError(message));
        if (++badLines < BAD_START_LINES || anyGoodLine) continue;
        throw new SyntaxError(`This is not a backup. ${operation.errors[0].message}`);
      }
    }
    return items;
  }

  for await (const bytes of backupBytes(backup)) {
    operation.stopped.throwIfAborted();
    yield read(splitter.lines(bytes));
  }
  yield read([splitter.finish()]);
  for (const complaint of rollCall.complaints()) {
    operation.fail(format.noKey, new SyntaxError(complaint));
  }
  if (!allowEmpty && !anyGoodLine && badLines === 0) {
    throw new Error("The backup is empty; set allowEmpty if that is intended");
  }
}
