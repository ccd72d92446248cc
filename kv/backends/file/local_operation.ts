import { backoff } from "../../../core/backoff.ts";
import { pause } from "../../../core/pause.ts";
import { copyKey } from "../../database/codec/copy_input.ts";
import { isLocked } from "../../database/errors.ts";
import type { ExpiringWrite, ExpiryLog } from "./expiry_log.ts";

type Outcome = Deno.KvCommitResult | Deno.KvCommitError;
type OnCommit = (hasEnqueued: boolean) => void;

const LOCKED_FOR_MS = 30_000;
/** The lock is free only for moments between another writer's commits, so waits stay short. */
const BACKOFF_SCALE = 0.01;

/** Sends every write of Deno's own `kv` through a {@linkcode LocalOperation}. */
export function interceptWrites(kv: Deno.Kv, expiries?: ExpiryLog, onCommit?: OnCommit): void {
  const native = kv.atomic.bind(kv);
  const atomic = kv.atomic = () => new LocalOperation(native(), expiries, onCommit);
  kv.set = async (...write) => await atomic().set(...write).commit() as Deno.KvCommitResult;
  kv.delete = async (key) => void await atomic().delete(key).commit();
  kv.enqueue = async (...message) =>
    await atomic().enqueue(...message).commit() as Deno.KvCommitResult;
}

/** Commits without waiting for a file's lock, for callers that have a timeout of their own. */
export function commitOnce(atomic: Deno.AtomicOperation): Promise<Outcome> {
  if (atomic instanceof LocalOperation) atomic.waitsForLock = false;
  return atomic.commit();
}

/**
 * Deno's atomic operation, committed again while another handle has the file locked. Such a commit
 * has changed nothing. Deno reads keys and bytes anew at each try, so it is given copies.
 */
class LocalOperation implements Deno.AtomicOperation {
  static {
    if (Deno.AtomicOperation) Object.setPrototypeOf(this.prototype, Deno.AtomicOperation.prototype);
  }

  waitsForLock = true;
  readonly #native: Deno.AtomicOperation;
  readonly #expiries?: ExpiryLog;
  readonly #writes: ExpiringWrite[] = [];
  readonly #onCommit?: OnCommit;
  #enqueues = false;

  constructor(native: Deno.AtomicOperation, expiries?: ExpiryLog, onCommit?: OnCommit) {
    this.#onCommit = onCommit;
    this.#native = native;
    this.#expiries = expiries;
  }

  check(...checks: Deno.AtomicCheck[]): this {
    for (const { key, versionstamp } of checks) {
      this.#native.check({ key: copyKey(key), versionstamp });
    }
    return this;
  }

  mutate(...mutations: Deno.KvMutation[]): this {
    for (const mutation of mutations) {
      const expireIn = mutation.type === "set" ? mutation.expireIn : undefined;
      const copy = { ...mutation, key: this.#writing(mutation.key, expireIn) };
      if (copy.type === "set" && "value" in copy) copy.value = ownBytes(copy.value);
      this.#native.mutate(copy);
    }
    return this;
  }

  set(key: Deno.KvKey, value: unknown, options?: { expireIn?: number }): this {
    this.#native.set(this.#writing(key, options?.expireIn), ownBytes(value), options);
    return this;
  }

  delete(key: Deno.KvKey): this {
    this.#native.delete(this.#writing(key));
    return this;
  }

  sum(key: Deno.KvKey, operand: bigint): this {
    this.#native.sum(this.#writing(key), operand);
    return this;
  }

  min(key: Deno.KvKey, operand: bigint): this {
    this.#native.min(this.#writing(key), operand);
    return this;
  }

  max(key: Deno.KvKey, operand: bigint): this {
    this.#native.max(this.#writing(key), operand);
    return this;
  }

  enqueue(...[message, options]: Parameters<Deno.AtomicOperation["enqueue"]>): this {
    this.#native.enqueue(message, {
      delay: options?.delay,
      keysIfUndelivered: options?.keysIfUndelivered?.map(copyKey),
      backoffSchedule: options?.backoffSchedule?.slice(),
    });
    this.#enqueues = true;
    return this;
  }

  async commit(): Promise<Outcome> {
    const deadline = performance.now() + LOCKED_FOR_MS;
    for (let attempt = 1;; attempt++) {
      try {
        const outcome = this.#native.commit();
        this.#expiries?.record(this.#writes, outcome);
        const result = await outcome;
        this.#onCommit?.(this.#enqueues);
        return result;
      } catch (error) {
        if (!this.waitsForLock || !isLocked(error) || performance.now() > deadline) throw error;
        await pause(backoff(attempt) * BACKOFF_SCALE);
      }
    }
  }

  [Symbol.for("Deno.customInspect")](inspect: typeof Deno.inspect, options: Deno.InspectOptions) {
    return inspect(this.#native, options);
  }

  #writing(key: Deno.KvKey, expireIn?: number): Deno.KvKey {
    const copy = copyKey(key);
    if (this.#expiries) this.#writes.push({ key: copy, expireIn });
    return copy;
  }
}

/** Deno serialises every other value at once. */
function ownBytes(value: unknown): unknown {
  return value instanceof Uint8Array ? new Uint8Array(value) : value;
}
