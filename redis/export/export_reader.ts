import type { Backup } from "../../core/export/export_bytes.ts";
import { readExport } from "../../core/export/read_export.ts";
import { isAboutKeys, refusal } from "../../core/failure.ts";
import { unlessAborted } from "../../core/promises.ts";
import { identityOf, text } from "../bytes.ts";
import type { RedisKey, Row } from "../key.ts";
import type { RedisOperation } from "../endpoint.ts";
import type { RedisSelection } from "../selection.ts";
import { type Line, readItem, readLine } from "./line.ts";

const ABANDONED = new Error("The export gave up these parts");

/** What to do with an export's keys. The export is read on only when the promise has settled. */
export interface KeyConsumer {
  whole(keys: RedisKey[]): Promise<void>;
  /** Its `rest` comes from the export as it is asked for. */
  parted(key: RedisKey): Promise<void>;
}

/** Reads the selected keys of an export. It counts and leaves out those that have expired. */
export class ExportReader {
  /** Whether any line was selected. */
  hasMatched = false;
  readonly #operation: RedisOperation;
  readonly #batches: AsyncGenerator<Line[], void>;
  #lines: Line[] = [];
  #next = 0;

  constructor(
    backup: Backup,
    operation: RedisOperation,
    selection: RedisSelection,
    { allowEmpty = true, isForMirror = false } = {},
  ) {
    this.#operation = operation;
    this.#batches = readExport(backup, operation, {
      store: "redis",
      isForMirror,
      noKey: "",
      key: (json) => text(readItem(json.key)),
      item: (json, _key, number) => {
        if (!selection.has(readItem(json.key))) return undefined;
        this.hasMatched = true;
        return readLine(json, number);
      },
    }, allowEmpty);
  }

  async read(consumer: KeyConsumer): Promise<void> {
    try {
      for (let line; (line = await this.#peek());) {
        if (line.part === undefined) await consumer.whole(this.#takeWhole());
        else await this.#readParted(line, consumer);
      }
    } finally {
      await this.#batches.return();
    }
  }

  async #peek(): Promise<Line | undefined> {
    while (this.#next === this.#lines.length) {
      const { value } = await unlessAborted(this.#batches.next(), this.#operation.stopped);
      if (!value) return undefined;
      [this.#lines, this.#next] = [value, 0];
    }
    return this.#lines[this.#next];
  }

  #takeWhole(): RedisKey[] {
    const keys: RedisKey[] = [];
    const now = Date.now();
    for (let line; (line = this.#lines[this.#next]) && line.part === undefined; this.#next++) {
      line.rows = unexpired(line, now);
      const hasNoFieldLeft = line.type === "hash" && line.rows.length === 0;
      if (hasNoFieldLeft || (line.expiresAt ?? Infinity) <= now) this.#operation.expired++;
      else keys.push(line);
    }
    return keys;
  }

  async #readParted(first: Line, consumer: KeyConsumer): Promise<void> {
    const operation = this.#operation;
    this.#next++;
    try {
      if (first.part !== 1) throw lacksPart(first, 1);
      const rows = unexpired(first, Date.now());
      if ((first.expiresAt ?? Infinity) <= Date.now()) operation.expired++;
      else await consumer.parted({ ...first, rows, rest: this.#partsAfter(first) });
    } catch (error) {
      if (error !== ABANDONED && !isAboutKeys(error)) throw error;
      // A part that is a bad line has failed the key already.
      const key = text(first.name);
      if (error !== ABANDONED && !operation.failedKeys.includes(key)) operation.fail(key, error);
    }
    while (continues(first, await this.#peek())) this.#next++;
  }

  async *#partsAfter(first: Line): AsyncGenerator<Row[], void> {
    for (let last = first; last.more;) {
      const [line, wanted] = [await this.#peek(), last.part! + 1];
      if (!continues(first, line) || line.part !== wanted) throw lacksPart(last, wanted);
      this.#next++;
      if (line.abandoned) throw ABANDONED;
      yield unexpired(last = line, Date.now());
    }
  }
}

function continues(first: Line, line: Line | undefined): line is Line {
  return line !== undefined && (line.part ?? 1) > 1 && line.type === first.type &&
    identityOf(line.name) === identityOf(first.name);
}

function lacksPart(near: Line, part: number): Error {
  return refusal(`Line ${near.number}: part ${part} of this key is missing, or out of its place`);
}

function unexpired({ type, rows }: Line, now: number): Row[] {
  return type === "hash" ? rows.filter((row) => row.length < 3 || Number(row[2]) > now) : rows;
}
