// An entry or a blob, as `list` and `get` show it.
import { writeValue } from "../../../kv/backup/write_entry.ts";
import { toHead } from "../../../kv/blob/layout.ts";
import type { Entry as KvEntry } from "../../../kv/read/decode_entries.ts";
import type { Printed } from "../../json_input.ts";
import { keyJson, spellKey } from "../../keys.ts";
import { counted } from "../../output/terminal.ts";
import type { Entry } from "../store.ts";

const ON_ONE_LINE = { breakLength: Infinity, compact: true, depth: 3, iterableLimit: 20 };
const IN_FULL = { depth: Infinity, iterableLimit: Infinity, strAbbreviateSize: Infinity };

export interface Item extends Entry {
  key: Deno.KvKey;
  expiresAt?: number;
  glimpse(): string;
}

export function valueItem({ key, value, versionstamp, expiresAt }: KvEntry): Item {
  const type = typeOf(value);
  return {
    key,
    type,
    expiresAt,
    glimpse: () => Deno.inspect(value, ON_ONE_LINE),
    text: () => Deno.inspect(value, IN_FULL),
    json() {
      try {
        const members = `"type":${JSON.stringify(type)},"value":${writeValue(value)}`;
        return toJson(key, members, { versionstamp, expiresAt, kvkit: "kv-entry" });
      } catch (cause) {
        throw new Error(`${spellKey(key)} has no form as JSON: ${(cause as Error).message}`);
      }
    },
  };
}

/** Nothing once it has expired. Parts without a `head`, the entry that describes them, are unfinished. */
export function blobItem(key: Deno.KvKey, head: { value: unknown } | undefined): Item | undefined {
  const blob = head && toHead(head.value);
  const { size, type: contentType, expiresAt } = blob ?? {};
  if (expiresAt !== undefined && expiresAt <= Date.now()) return undefined;
  const [type, about] = blob
    ? ["blob", [counted(blob.size, "byte"), blob.type].filter(Boolean).join(", ")]
    : head
    ? ["unreadable blob", "it is damaged, or a newer kvkit wrote it"]
    : ["unfinished blob", "parts that are being written, or were left behind"];
  return {
    key,
    type,
    expiresAt,
    glimpse: () => blob ? `blob, ${about}` : type,
    text: () => about,
    json: () => toJson(key, `"type":"${type}"`, { size, contentType, expiresAt, kvkit: "blob" }),
  };
}

/** Joined as text, since `JSON.stringify` would turn -0 into 0. */
function toJson(
  key: Deno.KvKey,
  members: string,
  rest: Record<string, unknown> & { kvkit: Printed },
): string {
  return `{"key":${keyJson(key)},${members},${JSON.stringify(rest).slice(1)}`;
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  const name = typeof value === "object" && Object.getPrototypeOf(value).constructor.name;
  return name && name !== "Object" ? name : typeof value;
}
