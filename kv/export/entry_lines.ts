import type { LineFormat } from "../../core/export/read_export.ts";
import type { Selection } from "../bulk/read/selection.ts";
import { LazyEntry } from "../database/codec/lazy_entry.ts";
import { readKey, readValue } from "./read_entry.ts";

/** How `readExport` finds the selected entries of a Deno KV export. */
export function entryLines(selection: Selection): LineFormat<Deno.KvKey, LazyEntry> {
  return {
    store: "kv",
    noKey: [],
    key: (json) => readKey(json.key),
    item({ value, expiresAt }, key) {
      if (key.length === 0) throw new TypeError("a key cannot be empty");
      if (!selection.has(key)) return undefined;
      if (expiresAt === undefined) return new LazyEntry(key, readValue(value));
      if (!Number.isSafeInteger(expiresAt) || expiresAt as number < 0) {
        throw new TypeError('"expiresAt" must be Unix time in whole milliseconds');
      }
      return new LazyEntry(key, readValue(value), "", expiresAt as number);
    },
  };
}
