import type { LineFormat } from "../../core/export/read_backup.ts";
import type { Selection } from "../bulk/read/selection.ts";
import type { IncomingEntry } from "../bulk/write/expiry.ts";
import { readKey, readValue } from "./read_entry.ts";

/** How `readBackup` finds the selected entries of a Deno KV backup. */
export function entryLines(selection: Selection): LineFormat<Deno.KvKey, IncomingEntry> {
  return {
    store: "kv",
    noKey: [],
    key: (json) => readKey(json.key),
    item({ value, expiresAt }, key) {
      if (key.length === 0) throw new TypeError("a key cannot be empty");
      if (!selection.has(key)) return undefined;
      if (expiresAt === undefined) return { key, value: readValue(value) };
      if (!Number.isSafeInteger(expiresAt) || expiresAt as number < 0) {
        throw new TypeError('"expiresAt" must be Unix time in whole milliseconds');
      }
      return { key, value: readValue(value), expiresAt: expiresAt as number };
    },
  };
}
