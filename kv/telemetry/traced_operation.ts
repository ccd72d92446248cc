import type { EnqueueOptions } from "../database/atomic_operation.ts";
import { BaseOperation } from "../database/base_operation.ts";

export type Outcome = Deno.KvCommitResult | Deno.KvCommitError;

/** What a commit holds, as far as its span and its messages' links need it. */
export interface Contents {
  checked: unknown[];
  written: unknown[];
  messages: { payload?: Uint8Array; delay: number }[];
}

/** An atomic operation that notes its keys, and hands its commit to `trace`. */
export class TracedOperation extends BaseOperation implements Deno.AtomicOperation {
  readonly #inner: Deno.AtomicOperation;
  readonly #trace: (contents: Contents, commit: () => Promise<Outcome>) => Promise<Outcome>;
  readonly #contents: Contents = { checked: [], written: [], messages: [] };
  readonly #keep: (value: unknown) => Uint8Array | undefined;

  /** `keep` gives the bytes of a message, whose value the caller may change before the commit. */
  constructor(
    inner: Deno.AtomicOperation,
    trace: (contents: Contents, commit: () => Promise<Outcome>) => Promise<Outcome>,
    keep: (value: unknown) => Uint8Array | undefined,
  ) {
    super();
    this.#inner = inner;
    this.#trace = trace;
    this.#keep = keep;
  }

  check(...checks: Deno.AtomicCheck[]): this {
    this.#inner.check(...checks);
    for (const { key } of checks) this.#contents.checked.push(key);
    return this;
  }

  mutate(...mutations: Deno.KvMutation[]): this {
    this.#inner.mutate(...mutations);
    for (const { key } of mutations) this.#wrote(key);
    return this;
  }

  set(key: Deno.KvKey, value: unknown, options?: { expireIn?: number }): this {
    this.#inner.set(key, value, options);
    return this.#wrote(key);
  }

  delete(key: Deno.KvKey): this {
    this.#inner.delete(key);
    return this.#wrote(key);
  }

  enqueue(value: unknown, options?: EnqueueOptions): this {
    this.#inner.enqueue(value, options);
    this.#contents.messages.push({ payload: this.#keep(value), delay: options?.delay ?? 0 });
    return this;
  }

  commit(): Promise<Outcome> {
    return this.#trace(this.#contents, () => this.#inner.commit());
  }

  [Symbol.for("Deno.customInspect")](inspect: typeof Deno.inspect, options: Deno.InspectOptions) {
    return inspect(this.#inner, options);
  }

  #wrote(key: unknown): this {
    this.#contents.written.push(key);
    return this;
  }
}
