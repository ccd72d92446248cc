// The only module that loads the CSV library.
import { type Options, stringify } from "csv-stringify/sync";
import { isPlainObject } from "../core/arguments.ts";
import { TempFile } from "../core/temp_file.ts";
import { type FieldPath, quoteFieldName } from "../kv/search/field_path.ts";
import {
  contentOf,
  forEntry,
  type Plain,
  type PlainEntry,
  toJsonText,
  toPlain,
} from "./plain_value.ts";

/** What Excel and LibreOffice can open. */
const MOST_COLUMNS = 16_384;
const CELLS_AT_ONCE = 100_000;
/** Rows wait until all columns are known: this much of their text in memory, the rest in a file. */
const MEMORY_LENGTH = 8 << 20;
/** Without it, Excel reads the file in the system's old encoding. */
const BYTE_ORDER_MARK = "\ufeff";

const DIALECT: Options = {
  record_delimiter: "\r\n",
  escape_formulas: true,
  // A spreadsheet may also split at a semicolon or a tab, where a formula could then begin.
  quoted_match: /[\r\n;\t]/,
};

/** As it waits, as JSON. A bigint is its digits in an array. */
type Cell = string | number | null | [digits: string];
/** The key's parts, and each field with the number of its column. */
type Row = [key: Cell[], fields: [column: number, cell: Cell][]];

/**
 * Entries as CSV for a spreadsheet: a column for each part of the key, and for each field or each
 * of `fields`. The header needs every entry, so nothing is given until `pages` ends.
 */
export async function* csvText(
  pages: AsyncIterable<PlainEntry[]>,
  fields?: FieldPath[],
): AsyncGenerator<string, void> {
  const table = new Table(fields);
  await using file = new TempFile();
  const held: (string | (() => Promise<Uint8Array>))[] = [];
  let length = 0;
  for await (const page of pages) {
    const json = JSON.stringify(page.map((entry) => forEntry(entry, () => table.add(entry))));
    length += json.length;
    held.push(length <= MEMORY_LENGTH ? json : await file.put(new TextEncoder().encode(json)));
    if (table.width > MOST_COLUMNS) {
      throw new Error(`A spreadsheet has at most ${MOST_COLUMNS} columns: choose some fields`);
    }
  }
  yield BYTE_ORDER_MARK + stringify([table.header()], DIALECT);
  const rowsAtOnce = Math.ceil(CELLS_AT_ONCE / table.width);
  for (const page of held) {
    const json = typeof page === "string" ? page : new TextDecoder().decode(await page());
    for (const rows: Row[] = JSON.parse(json); rows.length > 0;) {
      yield stringify(rows.splice(0, rowsAtOnce).map((row) => table.record(row)), DIALECT);
    }
  }
}

/** The columns, in the order in which they came up. */
class Table {
  readonly #fields?: FieldPath[];
  readonly #columns = new Map<string, number>();
  #keyParts = 1;

  constructor(fields?: FieldPath[]) {
    this.#fields = fields;
    for (const { text } of fields ?? []) this.#columnOf(text);
  }

  get width(): number {
    return this.#keyParts + this.#columns.size;
  }

  add(entry: PlainEntry): Row {
    const parts = [entry.key].flat();
    this.#keyParts = Math.max(this.#keyParts, parts.length);
    const content = contentOf(entry);
    const cells =
      this.#fields?.map((field) => [field.text, toPlain(field.valueIn(content))] as const) ??
        flatten(toPlain(content));
    return [
      parts.map((part) => toCell(toPlain(part))),
      cells.map(([name, value]) => [this.#columnOf(name), toCell(value)]),
    ];
  }

  header(): string[] {
    const parts = Array.from({ length: this.#keyParts }, (_, index) => `key[${index}]`);
    return [...parts, ...this.#columns.keys()];
  }

  record([key, fields]: Row): unknown[] {
    const record: unknown[] = new Array(this.width);
    key.forEach((cell, index) => record[index] = fromCell(cell));
    for (const [column, cell] of fields) record[this.#keyParts + column] = fromCell(cell);
    return record;
  }

  #columnOf(name: string): number {
    if (!this.#columns.has(name)) this.#columns.set(name, this.#columns.size);
    return this.#columns.get(name)!;
  }
}

/** The fields of nested objects under their paths. A value without fields is called "value". */
function flatten(value: Plain, path?: string): [path: string, value: Plain][] {
  const members = isPlainObject(value) ? Object.entries(value) : [];
  if (members.length === 0) return [[path ?? "value", value]];
  const start = path === undefined ? "" : `${path}.`;
  return members.flatMap(([name, member]) => flatten(member, start + quoteFieldName(name)));
}

function toCell(value: Plain): Cell {
  if (typeof value === "bigint") return [String(value)];
  if (typeof value === "object") return value && toJsonText(value);
  return Number.isFinite(value) ? value as number : String(value);
}

/** The library tells a negative number from a formula by its type. */
function fromCell(cell: Cell): unknown {
  return Array.isArray(cell) ? BigInt(cell[0]) : cell;
}
