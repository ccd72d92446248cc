import { INSIGHT, insightOf, type Readable } from "../store/insight.ts";
import type { KvOperation } from "../store/options.ts";
import { whenUnlocked } from "../store/when_unlocked.ts";

/** The store as it is now where it can hold still, as a file can, and otherwise the live one. */
export async function snapshotOf(
  kv: Deno.Kv,
  operation: KvOperation,
): Promise<Readable & Disposable> {
  const live = insightOf(kv);
  const frozen = live?.snapshot &&
    await whenUnlocked(operation, () => Promise.try(() => live.snapshot!()));
  const view = {
    list: kv.list.bind(kv),
    getMany: kv.getMany.bind(kv),
    [INSIGHT]: frozen ?? live,
    [Symbol.dispose]: () => frozen?.[Symbol.dispose](),
  };
  return view;
}
