// A whole value as a table of its fields, and the fields in which two values differ.
import { html } from "hono/html";
import { isObject, isPlainObject } from "../../core/arguments.ts";
import { formatCount, printable } from "../../formats/text.ts";
import { valueChanges } from "../../kv/transfer/compare/value_changes.ts";
import { type Content, type Html, table } from "../html/parts.ts";
import { fullText, inColorOf, previewText, typeOf } from "./show.ts";

/** A value that holds one object many times over can be small to store, and huge to spell out. */
export const MOST_WITH_REPEATS = 200_000;
const DEEPEST_INDENT = 6;

export function valueTable(root: unknown, label = "Value"): Html {
  if (membersOf(root).length === 0) return html`<div class="value">${whole(root)}</div>`;
  const rows: Html[] = [];
  const [holders, seen] = [new Set<unknown>(), new Set<unknown>()];
  let length = 0;

  function addMembers(holder: unknown, members: Member[]): void {
    holders.add(holder);
    seen.add(holder);
    for (const [name, value] of members) {
      const isRepeat = holders.has(value) || (seen.has(value) && length > MOST_WITH_REPEATS);
      const inner = isRepeat ? [] : membersOf(value);
      const text = isRepeat ? "the same object as above" : inner.length > 0 ? "" : fullText(value);
      length += 20 + text.length;
      rows.push(html`
        <tr>
          <th scope="row" class="d${Math.min(holders.size, DEEPEST_INDENT)}">${name}</th>
          <td class="whole">${inColorOf(value, text)}</td>
          <td class="type">${typeOf(value)}${sizeOf(value)}</td>
        </tr>
      `);
      if (isObject(value) && !isRepeat) addMembers(value, inner);
    }
    holders.delete(holder);
  }

  addMembers(root, membersOf(root));
  return table(label, ["Field", "Value", "Type"], rows, "fields-table");
}

/** `names` head the two columns. It gives nothing if the values are the same. */
export function changeTable(
  before: unknown,
  after: unknown,
  names: string[],
  label: string,
): Content {
  const typed = (value: unknown) =>
    html`${whole(value)} <span class="type">${typeOf(value)}</span>`;
  const cell = (value: unknown, isThere: boolean, tone: string) =>
    isThere
      ? html`<td class="whole ${tone}">${typed(value)}</td>`
      : html`<td class="muted">not there</td>`;
  const rows = valueChanges(before, after).map(({ path, kind, before, after }) =>
    html`
      <tr>
        <th scope="row">${printable(path) || "whole value"}</th>
        ${cell(before, kind !== "added", "deleted")}
        ${cell(after, kind !== "deleted", "added")}
      </tr>
    `
  );
  return rows.length > 0 && table(label, ["Field", ...names], rows, "fields-table");
}

function whole(value: unknown): Html {
  return inColorOf(value, fullText(value));
}

type Member = [name: string, value: unknown];

/** None for a value that is shown in one piece, as a list of numbers is. */
function membersOf(value: unknown): Member[] {
  if (value instanceof Error && "cause" in value) {
    return membersOf({ message: value.message, stack: value.stack, cause: value.cause });
  }
  if (value instanceof Set) return membersOf([...value]);
  if (value instanceof Map) {
    return Array.from(
      value,
      ([key, member], index): Member =>
        isObject(key) ? [`${index}`, { key, value: member }] : [previewText(key), member],
    );
  }
  const hasMembers = Array.isArray(value)
    ? Object.values(value).some((member) => typeof member !== "number")
    : isPlainObject(value);
  const members = hasMembers ? Object.entries(value as object) : [];
  return members.map(([name, member]) => [printable(name || '""'), member]);
}

function sizeOf(value: unknown): string {
  if (!isObject(value) || isPlainObject(value)) return "";
  const { length, size, byteLength } = value as Record<string, number | undefined>;
  const count = length ?? size ?? byteLength;
  return typeof count === "number" ? `(${formatCount(count)})` : "";
}
