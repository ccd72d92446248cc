import { schedule } from "../../../core/bulk/scheduler.ts";
import type { MultiResult, Source } from "../../../core/bulk/types.ts";
import type { Backend } from "../../database/backend.ts";
import type { KvOperation } from "../options.ts";
import { scanKeys } from "../read/scan_keys.ts";
import type { Selection } from "../read/selection.ts";
import { Committer } from "./committer.ts";
import { sweep } from "./sweep.ts";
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
