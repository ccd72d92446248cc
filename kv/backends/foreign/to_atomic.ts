import type { Commit, Mutation } from "../../database/backend.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import { COMMIT_VERSIONSTAMP } from "../../database/codec/built_ins.ts";
import type { StoredValue } from "../../database/codec/stored.ts";
import { decodeValue, deserialize } from "../../database/codec/value.ts";
import { RefusedMutations } from "../../database/errors.ts";

/**
 * A commit as an operation of `kv`, ready to be committed. `valueOf` decodes each value.
 *
 * @throws {RefusedMutations} For values that `kv` cannot store.
 */
export function toAtomic(
  kv: Deno.Kv,
  { checks, mutations, enqueues }: Commit,
  valueOf: (stored: StoredValue) => unknown = decodeValue,
): Deno.AtomicOperation {
  const atomic = kv.atomic();
  for (const { key, versionstamp } of checks) atomic.check({ key: decodeKey(key), versionstamp });

  function add(mutation: Mutation): void {
    const key = (mutation.type === "set" && mutation.parts) || decodeKey(mutation.key);
    if (mutation.type === "delete") return void atomic.delete(key);
    const value = valueOf(mutation.value);
    if (mutation.type !== "set" && mutation.type !== "set-stamped") {
      return void atomic.mutate({ type: mutation.type, key, value: value as Deno.KvU64 });
    }
    const whole = mutation.type === "set" ? key : [...key, COMMIT_VERSIONSTAMP];
    const { expireIn } = mutation;
    atomic.set(whole, value, expireIn === undefined ? undefined : { expireIn });
  }

  const refused = new Map<number, unknown>();
  mutations.forEach((mutation, place) => {
    try {
      add(mutation);
    } catch (reason) {
      refused.set(place, reason);
    }
  });
  if (refused.size > 0) throw new RefusedMutations(refused);

  for (const { payload, keysIfUndelivered, ...options } of enqueues) {
    const keys = keysIfUndelivered.map(decodeKey);
    atomic.enqueue(deserialize(payload), { ...options, keysIfUndelivered: keys });
  }
  return atomic;
}
