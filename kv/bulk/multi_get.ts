import type { Job } from "../../core/bulk/batch.ts";
import type { Target } from "../../core/bulk/scheduler.ts";
import type { Source } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions, withStore } from "./options.ts";
import type { Expiring } from "./read/decode_entries.ts";
import { checkKeys } from "./read/selector.ts";

interface Lookup extends Job<Deno.KvKey> {
  position: number;
}

/**
 * Reads many keys, and gives their entries in the order asked. A missing key has a null value and
 * versionstamp. A request may hold only ten keys, so `concurrency` is 64 unless set.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { multiGet } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"]]);
 * const entries = await multiGet<string>([["user", 2], ["user", 1]], { kv });
 * assert.deepEqual(entries.map((entry) => entry.value), [null, "Ada"]);
 * ```
 */
export async function multiGet<Value = unknown>(
  keys: Source<Deno.KvKey>,
  options: KvOptions = {},
): Promise<(Deno.KvEntryMaybe<Value> & Expiring)[]> {
  checkKvOptions(options);
  checkKeys(keys);
  const concurrency = options.concurrency ?? 64;
  const { schedule } = await import("../../core/bulk/scheduler.ts");
  const { copyKey } = await import("../database/codec/copy_input.ts");
  const { getMany } = await import("./read/get_many.ts");
  return await withStore(
    traced("multiGet", { ...options, concurrency }),
    async (store, operation) => {
      const entries: (Deno.KvEntryMaybe<Value> | null)[] = [];
      const reader: Target<Lookup> = {
        limits: { count: store.traits.keysPerRead, bytes: Infinity, keyBytes: Infinity },
        async send(lookups) {
          const found = await getMany<Value>(store, operation, lookups.map(({ key }) => key));
          lookups.forEach(({ position }, index) => entries[position] = found[index]);
          operation.read += lookups.length;
        },
      };
      await schedule(operation, reader, (add) =>
        add(keys, (key) => (
          { key: copyKey(key), position: entries.push(null) - 1, bytes: 0, keyBytes: 0 }
        )));
      return entries as Deno.KvEntryMaybe<Value>[];
    },
  );
}
