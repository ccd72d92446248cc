import { KvU64 } from "./codec/built_ins.ts";

/** What all of kvkit's own atomic operations have in common. */
export abstract class BaseOperation {
  static {
    // Libraries ask `instanceof Deno.AtomicOperation`.
    if (Deno.Kv) Object.setPrototypeOf(this.prototype, Deno.AtomicOperation.prototype);
  }

  abstract mutate(...mutations: Deno.KvMutation[]): this;

  sum(key: Deno.KvKey, n: bigint): this {
    return this.mutate({ type: "sum", key, value: new KvU64(n) });
  }

  min(key: Deno.KvKey, n: bigint): this {
    return this.mutate({ type: "min", key, value: new KvU64(n) });
  }

  max(key: Deno.KvKey, n: bigint): this {
    return this.mutate({ type: "max", key, value: new KvU64(n) });
  }

  /** Awaiting the operation itself would silently write nothing. */
  then(): never {
    throw new TypeError(
      "'Deno.AtomicOperation' is not a promise: did you forget to call 'commit()'",
    );
  }
}
