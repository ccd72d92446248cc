// How two values differ, for `diff --values`, `history` and `undo`.
import { shorten } from "../../formats/text.ts";
import { writeValue } from "../../kv/export/write_entry.ts";
import { type ValueChange, valueChanges } from "../../kv/transfer/compare/value_changes.ts";
import { cutsValues, inspectOnOneLine } from "./one_line.ts";
import { formatCount } from "./terminal.ts";

const LONGEST_VALUE = 100;
const PARTS_SHOWN = 20;

/** A key's value at some time, or nothing if it had none. */
export type Held = { value?: unknown } | undefined;

/** Indented lines: "-" is what went, "+" what came, and an arrow leads from the one to the other. */
export function describeValues(before: Held, after: Held): string[] {
  const isCut = cutsValues();
  const show = (value: unknown) =>
    shorten(inspectOnOneLine(value, isCut), isCut ? LONGEST_VALUE : Infinity);
  const lines = changesOf(before, after).map(({ path, kind, before, after }) => {
    const label = path && `${path}: `;
    if (kind === "changed") return `  ${label}${show(before)} → ${show(after)}`;
    return kind === "added" ? `+ ${label}${show(after)}` : `- ${label}${show(before)}`;
  });
  const more = isCut ? lines.splice(PARTS_SHOWN).length : 0;
  return [...lines, ...more > 0 ? [`  …and ${formatCount(more)} more`] : []].map((line) =>
    `  ${line}`
  );
}

/** The same as JSON, with values spelt as in an export. */
export function valuesJson(before: Held, after: Held): object[] {
  return changesOf(before, after).map(({ path, kind, before, after }) => ({
    path,
    kind,
    before: kind === "added" ? undefined : valueJson(before),
    after: kind === "deleted" ? undefined : valueJson(after),
  }));
}

export function valueJson(value: unknown): unknown {
  try {
    return JSON.parse(writeValue(value));
  } catch {
    // One value that holds itself must not end the report.
    return { type: "inspected", value: inspectOnOneLine(value, false) };
  }
}

function changesOf(before: Held, after: Held): ValueChange[] {
  if (before && after) return valueChanges(before.value, after.value);
  if (before) return [{ path: "", kind: "deleted", before: before.value }];
  return after ? [{ path: "", kind: "added", after: after.value }] : [];
}
