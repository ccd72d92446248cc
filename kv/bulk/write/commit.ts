import { backoff } from "../../../core/backoff.ts";
import { pause } from "../../../core/pause.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import { brokenLimit, lostReply } from "../../database/errors.ts";
import { readerOf } from "../../backends/reader_of.ts";
import type { KvOperation } from "../options.ts";
import { type Outcome, Throttle } from "./throttle.ts";

const LONGEST_CLEAN_UP_MS = 5000;

const throttles = new WeakMap<KvOperation, Throttle>();

/**
 * Like {@linkcode tryCommit}, and sends the commit again when a remote's reply is lost, as Deno's
 * own client does. So it must have checks that its first copy fails, or do no harm twice.
 */
export async function commit(
  kv: Deno.Kv,
  operation: KvOperation,
  build: () => Deno.AtomicOperation,
): Promise<Outcome> {
  const retries = new Retries(operation);
  for (let isInDoubt = false;; isInDoubt = true) {
    try {
      return await tryCommit(kv, operation, build);
    } catch (error) {
      if (lostReply(error)) await retries.wait(error);
      else throw isInDoubt && !brokenLimit(error) ? stillInDoubt(error) : error;
    }
  }
}

/** Deletes a key that a call wrote for its own use, also after a fault and through a passing 5xx. */
export async function removeOwnKey(
  kv: Deno.Kv,
  operation: KvOperation,
  key: Deno.KvKey,
): Promise<void> {
  const deadline = performance.now() + Math.min(operation.timeout * 1000, LONGEST_CLEAN_UP_MS);
  for (let tries = 1;; tries++) {
    let failure: unknown;
    await operation.cleanUp(() => kv.delete(key).catch((error) => failure = error));
    if (!lostReply(failure) || performance.now() > deadline) return;
    await pause(backoff(tries));
  }
}

/** Spaces the tries of one commit, for up to the call's timeout. */
export class Retries {
  readonly #operation: KvOperation;
  #deadline?: number;
  #count = 0;

  constructor(operation: KvOperation) {
    this.#operation = operation;
  }

  /** Throws `failure` if there is to be no other try. */
  async wait(failure: unknown): Promise<void> {
    const { stopped, timeout } = this.#operation;
    if (performance.now() > (this.#deadline ??= performance.now() + timeout * 1000)) throw failure;
    await pause(backoff(++this.#count), stopped);
    if (stopped.aborted) throw failure;
  }
}

/** That a later try was turned away says nothing about the one whose reply was lost. */
function stillInDoubt(cause: unknown): KvStoreError {
  const message = `The reply to a commit was lost, and then: ${(cause as Error)?.message}`;
  return new KvStoreError("OUTCOME_UNKNOWN", message, { cause });
}

/**
 * Commits what `build` gives, and builds it anew if the file was locked. Until `build` is called,
 * nothing is sent.
 */
export function tryCommit(
  kv: Deno.Kv,
  operation: KvOperation,
  build: () => Deno.AtomicOperation,
): Promise<Outcome> {
  if (!throttles.has(operation)) throttles.set(operation, new Throttle(operation));
  return throttles.get(operation)!.commit(build, readerOf(kv).file !== undefined);
}
