// The field "kvkit" that ends every line of an export. docs/internals/export-formats.md describes it.
import { isPlainObject } from "../arguments.ts";

const FORMAT = 2;

export type StoreKind = "kv" | "redis";

const STORE_NAMES: Record<StoreKind, string> = { kv: "Deno KV", redis: "Valkey or Upstash" };

/** A line's place in the export that wrote it. */
interface Mark {
  /** The same on all lines of one export. */
  id: string;
  line: number;
  last?: boolean;
  /** A condition, a transform or a failure left keys out, so the source may have had any other. */
  filtered?: boolean;
  /** On the first line, unless every key was selected. */
  selected?: Selected;
}

/** Lists of selectors, as each kind of store spells them. */
export interface Selected {
  only: unknown[];
  exclude: unknown[];
}

/** What an export says about itself. `selected` is the JSON of a {@linkcode Selected}. */
export interface Origin {
  store: StoreKind;
  filtered?: boolean;
  selected?: string;
}

/** A line that is sound, but meant for another kind of store, a later kvkit or another use. */
export class ForeignLine extends Error {}

/** Gives a function that makes the lines of one export out of their members, in turn. */
export function marker(
  { store, filtered, selected }: Origin,
): (members: string, last?: boolean, lacksKeys?: boolean) => string {
  let mark: string | undefined;
  let line = 0;
  return (members, last, lacksKeys) => {
    mark ??= `,"kvkit":{"format":${FORMAT},"store":"${store}","id":"${idOf(members)}","line":`;
    const about = filtered || lacksKeys
      ? ',"filtered":true'
      : line === 0 && selected
      ? `,"selected":${selected}`
      : "";
    return `{${members}${mark}${++line}${about}${last ? ',"last":true}}\n' : "}}\n"}`;
  };
}

/** An FNV-1a hash of the first line. A random id would make two exports of the same data differ. */
function idOf(members: string): string {
  let hash = 0x811c9dc5;
  for (let index = 0; index < members.length; index++) {
    hash = Math.imul(hash ^ members.charCodeAt(index), 0x01000193);
  }
  return (hash >>> 0).toString(16).padStart(8, "0");
}

/** The mark of a line that is to go into a `store`. Format 1 and plain JSON have none. */
export function readMark(json: Record<string, unknown>, store: StoreKind): Mark | undefined {
  const mark = json.kvkit;
  // `list --json` puts a word here.
  if (mark === undefined || typeof mark === "string") return undefined;
  if (!isPlainObject(mark) || !isCount(mark.format)) throw malformed();
  if (mark.format > FORMAT) {
    throw new ForeignLine(`This export has format ${mark.format}, which needs a newer kvkit`);
  }
  if (mark.store !== "kv" && mark.store !== "redis") throw malformed();
  checkStore(mark.store, store);
  if (typeof mark.id !== "string" || !isCount(mark.line)) throw malformed();
  const { id, line, selected } = mark;
  if (selected !== undefined && !isSelected(selected)) throw malformed();
  return { id, line, last: mark.last === true, filtered: mark.filtered === true, selected };
}

export function checkStore(found: StoreKind, wanted: StoreKind): void {
  if (found === wanted) return;
  throw new ForeignLine(
    `This is an export of ${STORE_NAMES[found]}, and does not fit ${STORE_NAMES[wanted]}`,
  );
}

function isSelected(value: unknown): value is Selected {
  return isPlainObject(value) && Array.isArray(value.only) && Array.isArray(value.exclude);
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && value as number > 0;
}

function malformed(): TypeError {
  return new TypeError('the field "kvkit" is malformed');
}

const GAPS_NAMED = 3;

/**
 * Finds the lines that an input lacks. It may hold several exports, and lines in any order. Every
 * line but the last adds one to the count of the line after it, and every line but the first takes
 * one from its own count, so only the edges of a gap are left with a count.
 */
export class MissingLines {
  /** The counts that are not zero, by export and line. */
  readonly #open = new Map<string, Map<number, number>>();

  note({ id, line, last }: Mark): void {
    let open = this.#open.get(id);
    if (!open) this.#open.set(id, open = new Map());
    if (line > 1) add(open, line, -1);
    if (!last) add(open, line + 1, 1);
  }

  /** One sentence for each export that is not all there. */
  *messages(): Generator<string> {
    for (const open of this.#open.values()) {
      const gaps: string[] = [];
      let from: number | undefined;
      for (const [line, balance] of [...open].sort(([a], [b]) => a - b)) {
        if (balance > 0) from ??= line;
        else {
          from ??= 1;
          gaps.push(from === line - 1 ? `line ${from}` : `lines ${from} to ${line - 1}`);
          from = undefined;
        }
      }
      const lacks = gaps.slice(0, GAPS_NAMED);
      if (gaps.length > GAPS_NAMED) lacks.push(`lines in ${gaps.length - GAPS_NAMED} more places`);
      if (from !== undefined) lacks.push(`everything after line ${from - 1}`);
      if (lacks.length > 0) yield `The export is incomplete: it lacks ${lacks.join(", and ")}`;
    }
  }
}

function add(balances: Map<number, number>, line: number, change: number): void {
  const balance = (balances.get(line) ?? 0) + change;
  if (balance === 0) balances.delete(line);
  else balances.set(line, balance);
}
