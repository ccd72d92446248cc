import { AtomicOperation, type EnqueueOptions } from "./atomic_operation.ts";
import type { Backend } from "./backend.ts";
import { checkRead, checkWatch } from "./check_limits.ts";
import { closedError } from "./errors.ts";
import { COMMIT_VERSIONSTAMP } from "./codec/built_ins.ts";
import { encodeKey } from "./codec/encode_key.ts";
import { onlyKey } from "./codec/stored.ts";
import { backends, queueWorkers } from "./handles.ts";
import { ListIterator } from "./list_iterator.ts";
import type { Settings } from "./settings.ts";
import { toEntryMaybe } from "./to_entry.ts";
import { withGrace } from "./with_grace.ts";
import { Workers } from "./workers.ts";

type ReadOptions = { consistency?: Deno.KvConsistencyLevel };

type Entries<Values extends readonly unknown[]> = {
  [Index in keyof Values]: Deno.KvEntryMaybe<Values[Index]>;
};

/** `Deno.Kv` over a {@linkcode Backend}. */
export class EngineKv implements Deno.Kv {
  static {
    // Libraries ask `instanceof Deno.Kv`.
    if (Deno.Kv) Object.setPrototypeOf(this.prototype, Deno.Kv.prototype);
  }

  readonly #backend: Backend;
  readonly #workers?: Workers;
  readonly #closing = new AbortController();
  #closed?: Promise<void>;

  constructor(backend: Backend, settings: Settings) {
    backends.set(this, this.#backend = backend);
    if (!backend.queue) return;
    queueWorkers.set(
      this,
      this.#workers = new Workers(backend.queue, settings, this.#closing.signal),
    );
  }

  readonly #open = (): Backend => {
    if (this.#closed) throw closedError();
    return this.#backend;
  };

  async get<Value = unknown>(
    key: Deno.KvKey,
    options?: ReadOptions,
  ): Promise<Deno.KvEntryMaybe<Value>> {
    const ranges = [onlyKey(encodeKey(key))];
    checkRead(ranges);
    return toEntryMaybe(key, (await this.#open().read(ranges, options?.consistency))[0][0]);
  }

  async getMany<Values extends readonly unknown[]>(
    keys: readonly [...{ [Index in keyof Values]: Deno.KvKey }],
    options?: ReadOptions,
  ): Promise<Entries<Values>> {
    const ranges = keys.map((key) => onlyKey(encodeKey(key)));
    checkRead(ranges);
    const pages = await this.#open().read(ranges, options?.consistency);
    return pages.map((page, index) => toEntryMaybe(keys[index], page[0])) as Entries<
      Values
    >;
  }

  async set(
    key: Deno.KvKey,
    value: unknown,
    options?: { expireIn?: number },
  ): Promise<Deno.KvCommitResult> {
    return await this.atomic().set(key, value, options).commit() as Deno.KvCommitResult;
  }

  async delete(key: Deno.KvKey): Promise<void> {
    await this.atomic().delete(key).commit();
  }

  list<Value = unknown>(
    selector: Deno.KvListSelector,
    options: Deno.KvListOptions = {},
  ): Deno.KvListIterator<Value> {
    return new ListIterator(this.#open, selector, options);
  }

  atomic(): Deno.AtomicOperation {
    return new AtomicOperation(this.#open);
  }

  commitVersionstamp(): symbol {
    return COMMIT_VERSIONSTAMP;
  }

  async enqueue(value: unknown, options?: EnqueueOptions): Promise<Deno.KvCommitResult> {
    return await this.atomic().enqueue(value, options).commit() as Deno.KvCommitResult;
  }

  async listenQueue(handler: (value: unknown) => Promise<void> | void): Promise<void> {
    if (!this.#workers) {
      throw new TypeError("KV Connect can only enqueue: listen where the database is hosted");
    }
    await this.#workers.listen(handler);
  }

  watch<Values extends readonly unknown[]>(
    keys: readonly [...{ [Index in keyof Values]: Deno.KvKey }],
    options?: { raw?: boolean },
  ): ReadableStream<Entries<Values>> {
    const encoded = keys.map(encodeKey);
    checkWatch(encoded);
    const watched = keys.map((key) => key.slice());
    const cancelled = new AbortController();
    const states = this.#open().watch(encoded, cancelled.signal);
    const closed = this.#closing.signal;
    let lastStamps: string | undefined;
    return new ReadableStream({
      async pull(controller) {
        for (let entries; (entries = (await withGrace(states.next(), closed))?.value);) {
          const stamps = entries.map((entry) => entry?.versionstamp).join();
          if (stamps === lastStamps && !options?.raw) continue;
          lastStamps = stamps;
          const update = watched.map((key, index) => toEntryMaybe(key.slice(), entries[index]));
          return controller.enqueue(update as Entries<Values>);
        }
        if (!cancelled.signal.aborted) controller.close();
      },
      async cancel() {
        cancelled.abort();
        await withGrace(states.return(), cancelled.signal);
      },
    });
  }

  close(): void {
    this.#open();
    this[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.#closed ??= this.#backend.close();
    this.#closing.abort();
  }

  /** Also waits for the requests under way. */
  async [Symbol.asyncDispose](): Promise<void> {
    this[Symbol.dispose]();
    await this.#closed;
  }
}
