import { schedule } from "../../../core/bulk/scheduler.ts";
import type { MultiResult, Source } from "../../../core/bulk/types.ts";
import { type Backend, pagesOf } from "../../database/backend.ts";
import type { ByteText, ReadRange } from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import { scanKeys } from "../read/scan_keys.ts";
import type { Selection } from "../read/selection.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { commit } from "./commit.ts";
import { Committer } from "./committer.ts";
import { deleting } from "./receipts.ts";
import { toDelete, WriteJob } from "./write_job.ts";

export async function deleteListed(
  store: Backend,
  operation: KvOperation,
  keys: Source<Deno.KvKey | { key: Deno.KvKey }>,
): Promise<MultiResult> {
  await schedule(operation, new Committer(store, operation), (add) =>
    add(keys, (item) => {
      const key = (item as { key?: Deno.KvKey } | null)?.key ?? item as Deno.KvKey;
      return toDelete(operation, key);
    }));
  return operation.result();
}

export async function deleteAll(
  store: Backend,
  operation: KvOperation,
  selection: Selection,
): Promise<MultiResult> {
  await schedule(operation, new Committer(store, operation), async (add) => {
    for await (const keys of scanKeys(store, operation, selection)) {
      await add(keys, (key) => new WriteJob(key));
    }
  });
  await sweep(store, operation, selection);
  return operation.result();
}

/**
 * Deletes the selected entries that have expired. They do not count, but `kv.get` would go on
 * finding them in a range that was emptied. `covers` narrows the selection.
 */
export async function sweep(
  store: Backend,
  operation: KvOperation,
  selection: Selection,
  covers: (key: ByteText) => boolean = () => true,
): Promise<void> {
  const { file } = store;
  if (!file) return;
  const read = async (range: ReadRange) =>
    (await whenUnlocked(operation, () => file.unswept([range])))[0].map(({ key }) => key);
  for (const range of selection.ranges) {
    // These are read with their values, which may be large.
    for await (const found of pagesOf(range, MAX_READ_ENTRIES / 4, read)) {
      const keys = found.filter((key) => selection.includes(key) && covers(key));
      if (keys.length > 0) await commit(store, operation, () => deleting(keys));
    }
  }
}
