import { isPlainObject } from "../arguments.ts";
import type { Operation } from "../bulk/operation.ts";
import { checkNumbers } from "../exact_json.ts";
import { type Backup, exportBytes } from "./export_bytes.ts";
import { certainFormat, FORMAT_SAMPLE_BYTES, likelyFormat, SQLITE } from "./file_format.ts";
import { JsonInput } from "./json_records.ts";
import { type Line, LineSplitter, NotAnEntry, parseLine } from "./lines.ts";
import { ForeignLine, MissingLines, readMark, type StoreKind } from "./mark.ts";
import { fromEntry, Records } from "./plain_json.ts";

/** An input that begins with this many bad lines is refused whole. */
const BAD_START_LINES = 100;
const ENTRY_START = '{"key":';

/** How one kind of store reads a line. Both functions throw for a bad one, quoting none of it. */
export interface LineFormat<Key, Item> {
  store: StoreKind;
  /** The keys that the input lacks are to be deleted. */
  isForMirror?: boolean;
  /** The failed key that stands for a line whose own is unreadable, and for missing lines. */
  noKey: Key;
  key(json: Record<string, unknown>): Key;
  /** Gives undefined to leave the line out. `line` is its number in the input. */
  item(json: Record<string, unknown>, key: Key, line: number): Item | undefined;
}

/**
 * The items of an export or of plain JSON, some at a time and in order. A bad line is a failed key of
 * `operation`, and so, at the end, are lines that an export lacks. It throws for input in another
 * format or for another kind of store, and for input without a line if `allowEmpty` is false.
 */
export async function* readExport<Key, Item>(
  backup: Backup,
  operation: Operation<Key>,
  format: LineFormat<Key, Item>,
  allowEmpty = true,
): AsyncGenerator<Item[], void> {
  const input = JsonInput.of(backup);
  const reader = new LineReader(input, operation, format);
  for await (const bytes of exportBytes(input.source)) {
    operation.stopped.throwIfAborted();
    yield reader.read(bytes);
  }
  yield reader.finish(allowEmpty);
}

class LineReader<Key, Item> {
  readonly #operation: Operation<Key>;
  readonly #format: LineFormat<Key, Item>;
  readonly #input: JsonInput;
  readonly #records?: Records;
  readonly #splitter = new LineSplitter();
  readonly #missing = new MissingLines();
  #firstBytes = new Uint8Array();
  /** Failures wait here until a line is good, since a file in another format gets one error. */
  #early: { key: Key; error: Error; isEntry: boolean }[] | undefined = [];

  constructor(input: JsonInput, operation: Operation<Key>, format: LineFormat<Key, Item>) {
    this.#operation = operation;
    this.#format = format;
    this.#input = input;
    this.#records = input.template && new Records(input.template, format.store);
  }

  read(bytes: Uint8Array): Item[] {
    const wanted = FORMAT_SAMPLE_BYTES - this.#firstBytes.length;
    if (wanted > 0) {
      this.#firstBytes = Uint8Array.of(...this.#firstBytes, ...bytes.subarray(0, wanted));
      const format = certainFormat(this.#firstBytes);
      if (format) throw this.#wrongFormat(format);
    }
    return this.#readLines(this.#splitter.lines(bytes));
  }

  finish(allowEmpty: boolean): Item[] {
    const items = this.#readLines([this.#splitter.finish()]);
    const early = this.#early;
    if (early?.length === 0 && !allowEmpty) {
      throw new Error("The export is empty; set allowEmpty if that is intended");
    }
    if (early?.length && !early.some(({ isEntry }) => isEntry)) throw this.#refusal();
    this.#reportEarlyFailures();
    for (const message of this.#missing.messages()) {
      this.#operation.fail(this.#format.noKey, new SyntaxError(message));
    }
    return items;
  }

  #readLines(lines: Iterable<Line>): Item[] {
    const format = this.#format;
    const items: Item[] = [];
    for (const line of lines) {
      let key = format.noKey;
      let parsed: unknown;
      try {
        parsed = parseLine(line);
        if (parsed === undefined) continue;
        const text = line!.trim();
        const json = this.#toExportLine(parsed, text);
        key = format.key(json);
        // kvkit's own lines hold no such number, and Redis keeps each as it was written.
        if (format.store === "kv" && !isPlainObject(json.kvkit)) checkNumbers(text);
        this.#records?.checkIsFirst(key);
        const item = format.item(json, key, this.#splitter.number);
        if (item !== undefined) items.push(item);
        if (this.#early) this.#reportEarlyFailures();
      } catch (cause) {
        this.#fail(key, cause as Error, parsed !== undefined);
      }
    }
    return items;
  }

  #toExportLine(json: unknown, text: string): Record<string, unknown> {
    if (this.#records) return this.#records.toLine(json, text);
    if (!isPlainObject(json)) throw new NotAnEntry('not an object with "key" and "value"');
    const mark = readMark(json, this.#format.store);
    if (!mark) return fromEntry(json, text, this.#format.store);
    this.#missing.note(mark);
    if (mark.filtered && this.#format.isForMirror) {
      throw new ForeignLine(
        "This export was made with a condition or a transform, or some keys failed to export, so " +
          "it cannot be mirrored: that would delete the entries that it left out",
      );
    }
    if (mark.line === 1) this.#input.selections.push(mark.selected);
    return json;
  }

  #fail(key: Key, cause: Error, isJson: boolean): void {
    const error = new SyntaxError(`${this.#input.unit} ${this.#splitter.number}: ${cause.message}`);
    if (!this.#early) return this.#operation.fail(key, error);
    if (cause instanceof ForeignLine) throw new TypeError(cause.message);
    // An export that is cut in its first line is still an export.
    const start = String.fromCharCode(...this.#firstBytes.subarray(0, ENTRY_START.length));
    const isEntry = !(cause instanceof NotAnEntry) || (!isJson && ENTRY_START.startsWith(start));
    if (this.#early.push({ key, error, isEntry }) === BAD_START_LINES) throw this.#refusal();
  }

  #reportEarlyFailures(): void {
    for (const { key, error } of this.#early ?? []) this.#operation.fail(key, error);
    this.#early = undefined;
  }

  /** The one error for an input in which no line could be used. */
  #refusal(): SyntaxError {
    const [{ error, isEntry }] = this.#early!;
    const format = this.#input.unit === "Line" && !isEntry && likelyFormat(this.#firstBytes);
    if (format) return this.#wrongFormat(format);
    const advice = isEntry || this.#records ? "" : `. ${this.#whatIsTaken()}`;
    const tried = this.#early!.length < BAD_START_LINES
      ? "Nothing in the input"
      : `None of the first ${BAD_START_LINES} ${this.#input.unit.toLowerCase()}s`;
    return new SyntaxError(`${tried} can be read. ${error.message}${advice}`);
  }

  #wrongFormat(format: string): SyntaxError {
    const advice = format === SQLITE ? ". To load a Deno KV file, use copy" : "";
    return new SyntaxError(
      `This is not an export: it seems to be ${format}${advice}. ${this.#whatIsTaken()}`,
    );
  }

  #whatIsTaken(): string {
    const key = this.#format.store === "kv" ? '["book",1]' : '"book:1"';
    return `kvkit takes an export, JSON entries such as {"key":${key},"value":"One"}, or JSON ` +
      "records through jsonRecords(), one on each line";
  }
}
