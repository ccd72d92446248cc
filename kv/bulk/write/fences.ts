import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { lostReply } from "../../database/errors.ts";
import type { KvOperation } from "../options.ts";
import { readerOf } from "../../backends/reader_of.ts";
import { commit, removeOwnKey, Retries, tryCommit } from "./commit.ts";
import type { Outcome } from "./throttle.ts";

const PREFIX = "kvkit-fence";
/** No server is assumed to delay a request for longer than this. */
const LIFETIME_MS = 600_000;

const raised = new WeakMap<KvOperation, Set<ByteText>>();

/**
 * A key that a commit checks to be absent. It is written only if that commit's reply is lost, so that
 * the commit cannot land later, on top of newer writes.
 */
export function newFence(): Deno.AtomicCheck {
  return { key: [PREFIX, crypto.randomUUID()], versionstamp: null };
}

/**
 * Gives the fence's versionstamp. It goes when the call ends, unless the commit's `failure` says that
 * it may still be running.
 */
export async function raiseFence(
  kv: Deno.Kv,
  operation: KvOperation,
  { key }: Deno.AtomicCheck,
  failure: unknown,
): Promise<string> {
  raised.set(operation, (raised.get(operation) ?? new Set()).add(encodeKey(key)));
  if (lostReply(failure)?.ran !== "later") operation.atEnd(() => removeOwnKey(kv, operation, key));
  const write = () => kv.atomic().set(key, null, { expireIn: LIFETIME_MS });
  return (await commit(kv, operation, write) as Deno.KvCommitResult).versionstamp;
}

export function isFenceKey(key: Deno.KvKey): boolean {
  return key[0] === PREFIX && key.length === 2;
}

/** Like `commit`, for one that has no check that would keep a late copy of it out. */
export async function commitFenced(
  kv: Deno.Kv,
  operation: KvOperation,
  build: () => Deno.AtomicOperation,
): Promise<Outcome> {
  if (!readerOf(kv).losesReplies) return await commit(kv, operation, build);
  const retries = new Retries(operation);
  while (true) {
    const fence = newFence();
    try {
      return await tryCommit(kv, operation, () => build().check(fence));
    } catch (error) {
      if (!lostReply(error)) throw error;
      await retries.wait(error);
      await raiseFence(kv, operation, fence, error);
    }
  }
}

/** A call that deletes what it finds must not take down its own fences. */
export function isOwnFence(operation: KvOperation, id: ByteText): boolean {
  return raised.get(operation)?.has(id) ?? false;
}
