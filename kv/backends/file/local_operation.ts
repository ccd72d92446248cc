import { retry } from "../../../core/retry.ts";
import { BaseOperation } from "../../database/base_operation.ts";
import { copyKey } from "../../database/codec/copy_input.ts";
import type { LocalQueue, PendingMessage } from "../memory/local_queue.ts";
import type { ExpiringWrite, ExpiryLog } from "./expiry_log.ts";
import { WHILE_LOCKED } from "./waiting.ts";

type Outcome = Deno.KvCommitResult | Deno.KvCommitError;

/** What takes part in a handle's commits. The first two are for a store in memory. */
interface Hooks {
  expiries?: ExpiryLog;
  /** It gets the messages, in the place of Deno's queue. */
  queue?: LocalQueue;
  onCommit?(hasEnqueued: boolean): void;
}

/** Sends every write of Deno's own `kv` through a {@linkcode LocalOperation}. */
export function interceptWrites(kv: Deno.Kv, hooks: Hooks): void {
  const native = kv.atomic.bind(kv);
  const atomic = kv.atomic = () => new LocalOperation(native, hooks);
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
class LocalOperation extends BaseOperation implements Deno.AtomicOperation {
  waitsForLock = true;
  readonly #native: Deno.AtomicOperation;
  readonly #newNative: () => Deno.AtomicOperation;
  readonly #hooks: Hooks;
  readonly #writes: ExpiringWrite[] = [];
  /** With `hooks.queue`. Deno checks and describes the messages in an operation that is never sent. */
  #diverted?: { native: Deno.AtomicOperation; messages: PendingMessage[] };
  #enqueues = false;

  constructor(newNative: () => Deno.AtomicOperation, hooks: Hooks) {
    super();
    this.#native = newNative();
    this.#newNative = newNative;
    this.#hooks = hooks;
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

  enqueue(...[message, options]: Parameters<Deno.AtomicOperation["enqueue"]>): this {
    const copy = {
      delay: options?.delay,
      keysIfUndelivered: options?.keysIfUndelivered?.map(copyKey),
      backoffSchedule: options?.backoffSchedule?.slice(),
    };
    const { queue } = this.#hooks;
    if (queue) {
      this.#diverted ??= { native: this.#newNative(), messages: [] };
      this.#diverted.native.enqueue(message, copy);
      this.#diverted.messages.push(queue.capture(message, copy));
    } else this.#native.enqueue(message, copy);
    this.#enqueues = true;
    return this;
  }

  commit(): Promise<Outcome> {
    const { expiries, queue, onCommit } = this.#hooks;
    return retry(async () => {
      const addMessages = this.#diverted &&
        queue!.prepare(this.#diverted.messages, this.#writes.length);
      const outcome = this.#native.commit();
      expiries?.record(this.#writes, outcome);
      const result = await outcome;
      if (result.ok) addMessages?.();
      onCommit?.(this.#enqueues);
      return result;
    }, this.waitsForLock ? WHILE_LOCKED : { when: () => false });
  }

  [Symbol.for("Deno.customInspect")](inspect: typeof Deno.inspect, options: Deno.InspectOptions) {
    const text = inspect(this.#native, options);
    if (!this.#diverted) return text;
    // Deno gives a heading, and then a line for each part, with the messages last.
    return text.replace(/ \(empty\)$/, "") +
      inspect(this.#diverted.native, options).replace(/.*/, "");
  }

  #writing(key: Deno.KvKey, expireIn?: number): Deno.KvKey {
    const copy = copyKey(key);
    if (this.#hooks.expiries) this.#writes.push({ key: copy, expireIn });
    return copy;
  }
}

/** Deno serialises every other value at once. */
function ownBytes(value: unknown): unknown {
  return value instanceof Uint8Array ? new Uint8Array(value) : value;
}
