import { kindOf } from "../../../../core/failure.ts";
import type { Script } from "../../../../redis/script.ts";
import type { RawReply, RedisStore } from "../../../../redis/store.ts";
import type { ReadRange } from "../../../database/codec/stored.ts";
import type { Read } from "../durability/answer_when_safe.ts";

/** Runs a script that reads: on the primary, or wherever it is served if `isEventual`. */
export function runRead(
  store: RedisStore,
  script: Script,
  keys: string[],
  words: string[],
  isEventual: boolean,
): Promise<RawReply> {
  const onPrimary = () => script.run(store, keys, words);
  if (!isEventual) return onPrimary();
  // Only the primary can tell that keys are gone: a replica may not have got them yet.
  return script.onAnyNode.run(store, keys, words).then(
    (reply) => reply ?? onPrimary(),
    (error) => kindOf(error) === "unsupported" ? onPrimary() : Promise.reject(error),
  );
}

/** A range as the scripts take it. */
export function rangeWords({ start, end, limit, reverse }: ReadRange): string[] {
  const bounds = [`[${start}`, `(${end}`];
  return [...reverse ? bounds.reverse() : bounds, String(limit), reverse ? "reverse" : ""];
}

/** Reads that share a request with a strong one go to the primary too, at no further cost. */
export function areEventual(reads: Read[]): boolean {
  return reads.every((read) => read.isEventual);
}

export function wantDeletes(reads: Read[]): boolean {
  return reads.some((read) => read.guard?.wantsDeletes);
}
