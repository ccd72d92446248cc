import { isObject, isPlainObject } from "../../core/arguments.ts";

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const BARE = String.raw`[^\s.,[\]"'=!<>~]+`;
const STEP = String.raw`\[(?:\d+|${QUOTED})\]|${QUOTED}|${BARE}`;
const IS_BARE = new RegExp(`^${BARE}$`);
const STEPS = new RegExp(STEP, "g");
const PATH = new RegExp(String.raw`^(?:\.?(?:${STEP})(?:(?:\.|(?=\[))(?:${STEP}))*|\.)`);

/**
 * A place in a value, as in `by.name`, `items[0].sku` or `"first name"`. The path `.` is the whole
 * value, and so is `value` where the value has no fields.
 */
export class FieldPath {
  /** As the user wrote it. */
  readonly text: string;
  readonly names: string[];

  private constructor(text: string) {
    this.text = text;
    this.names = (text.match(STEPS) ?? []).map((step) => step.replace(/^\[(.*)\]$/s, "$1"))
      .map((name) => name.startsWith('"') ? JSON.parse(name) : name);
  }

  /** The longest path that `text` begins with, if any. */
  static atStartOf(text: string): FieldPath | undefined {
    try {
      const [path] = PATH.exec(text) ?? [];
      return path ? new FieldPath(path) : undefined;
    } catch {
      // A quoted name has an escape that JSON lacks.
      return undefined;
    }
  }

  /** @throws {SyntaxError} Unless `text` is one or more paths between commas. */
  static parseList(text: string): FieldPath[] {
    const path = FieldPath.atStartOf(text.trimStart());
    const rest = text.trimStart().slice(path?.text.length).trimStart();
    if (path && rest === "") return [path];
    if (path && rest.startsWith(",")) return [path, ...FieldPath.parseList(rest.slice(1))];
    throw new SyntaxError('A field is written as in by.name, items[0].sku or "first name"');
  }

  /** What `value` has at this place, or undefined. */
  valueIn(value: unknown): unknown {
    let found = value;
    for (const name of this.names) found = memberOf(found, name);
    if (found !== undefined) return found;
    if (this.text === "value" && !hasFields(value)) return value;
    // A field's own name may hold a dot.
    return this.names.length > 1 ? memberOf(value, this.text) : undefined;
  }
}

/** One name as a step of a path, in quotes if it needs them. */
export function quoteFieldName(name: string): string {
  return IS_BARE.test(name) ? name : JSON.stringify(name);
}

function hasFields(value: unknown): boolean {
  return isPlainObject(value) || value instanceof Map;
}

function memberOf(holder: unknown, name: string): unknown {
  if (!isObject(holder)) return undefined;
  if (Object.hasOwn(holder, name)) return (holder as Record<string, unknown>)[name];
  if (!(holder instanceof Map)) return undefined;
  return holder.has(name) || name !== String(Number(name))
    ? holder.get(name)
    : holder.get(Number(name));
}
