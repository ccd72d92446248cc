import type { KvOperation } from "../store/options.ts";
import { throwExplained } from "../store/errors.ts";

export function getMany<Value>(
  kv: Deno.Kv,
  operation: KvOperation,
  keys: Deno.KvKey[],
): Promise<Deno.KvEntryMaybe<Value>[]> {
  return operation.request(() => kv.getMany<Value[]>(keys).catch(throwExplained));
}
