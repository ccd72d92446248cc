// A value or a blob, as `list` and `get` show it.
import { writeValue } from "../../../kv/export/write_entry.ts";
import type { ValueEntry, ValueOrBlob } from "../../../kv/mod.ts";
import type { OutputKind } from "../../json_input.ts";
import { formatKey, keyJson } from "../../keys.ts";
import { IN_FULL, pluralize } from "../../output/terminal.ts";
import { inspectOnOneLine } from "../../output/one_line.ts";
import type { Details, Preview } from "../store.ts";

const BROKEN_BLOBS = {
  "unreadable blob": "it is damaged, or a newer kvkit wrote it",
  "unfinished blob": "parts that are being written, or were left behind",
};

export function toPreview(entry: ValueOrBlob, isCut: boolean): Preview {
  const { key, kind, expiresAt } = entry;
  if (kind === "value") return { key, expiresAt, value: inspectOnOneLine(entry.value, isCut) };
  return { key, expiresAt, value: kind === "blob" ? `blob, ${toText(entry)}` : kind };
}

export function toDetails(entry: ValueOrBlob): Details {
  return {
    type: entry.kind === "value" ? typeOf(entry.value) : entry.kind,
    expiresAt: "expiryUnknown" in entry ? "unknown" : entry.expiresAt,
    text: () => toText(entry),
    json: () => toJson(entry),
  };
}

function toText(entry: ValueOrBlob): string {
  if (entry.kind === "value") return Deno.inspect(entry.value, IN_FULL);
  if (entry.kind !== "blob") return BROKEN_BLOBS[entry.kind];
  return [pluralize(entry.size, "byte"), entry.type].filter(Boolean).join(", ");
}

/** Joined as text, since `JSON.stringify` would turn -0 into 0. */
export function toJson(entry: ValueOrBlob): string {
  const { key, kind, expiresAt } = entry;
  const join = (members: string, rest: Record<string, unknown> & { kvkit: OutputKind }) =>
    `{"key":${keyJson(key)},${members},${JSON.stringify(rest).slice(1)}`;
  if (kind === "value") {
    const { versionstamp } = entry;
    return join(valueMembers(entry), { versionstamp, expiresAt, kvkit: "kv-entry" });
  }
  const about = kind === "blob" && { size: entry.size, contentType: entry.type };
  return join(`"type":"${kind}"`, { ...about, expiresAt, kvkit: "blob" });
}

function valueMembers({ key, value }: ValueEntry): string {
  try {
    return `"type":${JSON.stringify(typeOf(value))},"value":${writeValue(value)}`;
  } catch (cause) {
    throw new Error(`${formatKey(key)} has no form as JSON: ${(cause as Error).message}`);
  }
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  const name = typeof value === "object" && Object.getPrototypeOf(value).constructor.name;
  return name && name !== "Object" ? name : typeof value;
}
