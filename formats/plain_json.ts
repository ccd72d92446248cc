import type { FieldPath } from "../kv/search/field_path.ts";
import {
  contentOf,
  forEntry,
  type PlainEntry,
  type PlainObject,
  toJsonText,
  toPlain,
} from "./plain_value.ts";

/**
 * Entries as ordinary JSON, one `{ key, value, expiresAt? }` on each line. With `fields`, a value
 * has only those, each at its usual place. Types are lost, as `toPlain` describes.
 */
export async function* plainJsonLines(
  pages: AsyncIterable<PlainEntry[]>,
  fields?: FieldPath[],
): AsyncGenerator<string, void> {
  for await (const page of pages) {
    yield page.map((entry) => `${forEntry(entry, () => toLine(entry, fields))}\n`).join("");
  }
}

function toLine(entry: PlainEntry, fields?: FieldPath[]): string {
  const content = contentOf(entry);
  const value = fields ? pick(content, fields) : toPlain(content);
  return toJsonText({ key: toPlain(entry.key), value, expiresAt: entry.expiresAt });
}

function pick(content: unknown, fields: FieldPath[]): unknown {
  // Without a prototype, "__proto__" is a name like any other.
  const picked: PlainObject = Object.create(null);
  const made = new Set<unknown>([picked]);
  for (const field of fields) {
    const found = field.valueIn(content);
    if (found === undefined) continue;
    if (found === content) return toPlain(content);
    let holder = picked;
    for (const name of field.names.slice(0, -1)) {
      if (!made.has(holder)) break;
      if (!(name in holder)) made.add(holder[name] = Object.create(null));
      holder = holder[name] as PlainObject;
    }
    // Otherwise it lies within a field that is there whole.
    if (made.has(holder)) holder[field.names.at(-1)!] = toPlain(found);
  }
  return picked;
}
