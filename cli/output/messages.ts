// Queued messages, as `queue` shows them.
import { shorten } from "../../formats/text.ts";
import { writeValue } from "../../kv/export/write_entry.ts";
import type { MessageCounts, QueueMessage } from "../../kv/mod.ts";
import { timeUntil } from "./expiry.ts";
import { cutsValues, inspectOnOneLine } from "./one_line.ts";
import { formatCount, pluralize } from "./terminal.ts";

const LONGEST_VALUE = 120;

export function describeCounts(counts: MessageCounts): string {
  return Object.entries(counts).map(([state, count]) => `${formatCount(count)} ${state}`).join(
    ", ",
  );
}

export function describeMessage(
  { id, state, value, dueAt, failures, error }: QueueMessage,
): string {
  const isCut = cutsValues();
  const text = shorten(inspectOnOneLine(value, isCut), isCut ? LONGEST_VALUE : Infinity);
  const notes = [
    state === "delayed" && `due ${timeUntil(dueAt)}`,
    state === "failed" && `at ${new Date(dueAt).toJSON()}`,
    failures > 0 && pluralize(failures, "failure"),
    error,
  ].filter(Boolean).join("; ");
  return `${id}  ${state.padEnd("delayed".length)}  ${text}${notes && `  (${notes})`}`;
}

/** The value is spelt as in an export, and joined as text, since `JSON.stringify` would turn -0 into 0. */
export function messageJson({ value, ...rest }: QueueMessage): string {
  return `${JSON.stringify(rest).slice(0, -1)},"value":${writeValue(value)}}`;
}
