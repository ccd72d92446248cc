import type { KvOperation } from "./store.ts";
import { throwExplained } from "./store_errors.ts";

/** The most keys that one `getMany` takes. */
export const GET_MANY_KEYS = 10;

export function getMany<Value>(
  kv: Deno.Kv,
  operation: KvOperation,
  keys: Deno.KvKey[],
): Promise<Deno.KvEntryMaybe<Value>[]> {
  return operation.request(() => kv.getMany<Value[]>(keys).catch(throwExplained));
}
