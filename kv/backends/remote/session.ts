import { retry } from "../../../core/retry.ts";
import { startTimer, stopTimer } from "../../../core/timers.ts";
import { TransientError } from "../../database/errors.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import { fetchMetadata, type Metadata } from "./metadata.ts";

/** How long a call goes on trying after its first failure. */
const RETRY_MS = 10_000;
/** A wrong address is the likelier cause when opening fails, so that is reported sooner. */
const OPENING_RETRY_MS = 2000;
/** How long the requests in flight at `close()` have for their answer. */
const CLOSING_GRACE_MS = 2000;

export type SendRequest<Result> = (metadata: Metadata, abort: AbortController) => Promise<Result>;

export interface RunOptions {
  /** An attempt that may have run is not followed by another. */
  once?: boolean;
  /** Ends the attempt under way, and the retries. */
  signal?: AbortSignal;
  retryMs?: number;
}

/** What the calls of one handle on a KV Connect server share: its metadata, retries, and closing. */
export class Session {
  readonly #url: string;
  readonly #token: string;
  readonly #closing = new AbortController();
  readonly #running = new Map<AbortController, Promise<unknown>>();
  #metadata?: Metadata;
  /** An endpoint of `#metadata` has failed since it was fetched. */
  #isInDoubt = false;
  #renewal?: Promise<Metadata>;

  constructor(url: string, token: string) {
    this.#url = url;
    this.#token = token;
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  open(): Promise<void> {
    return this.run(() => Promise.resolve(), { retryMs: OPENING_RETRY_MS });
  }

  /** Makes attempts until one succeeds or fails for good, or the time for retries is up. */
  run<Result>(send: SendRequest<Result>, options: RunOptions = {}): Promise<Result> {
    const { once, signal, retryMs = RETRY_MS } = options;
    let mayRenewToken = true;
    const attempt = async (): Promise<Result> => {
      const metadata = this.#current() ?? await this.#renew();
      try {
        signal?.throwIfAborted();
        return await this.#track((abort) => send(metadata, abort), signal);
      } catch (error) {
        const code = error instanceof KvStoreError && error.code;
        if (once && code === "INVALID_RESPONSE") throw outcomeUnknown(error as Error);
        // The data path's token can be revoked before it expires.
        if (mayRenewToken && code === "UNAUTHORIZED") {
          mayRenewToken = false;
          if (this.#metadata === metadata) this.#metadata = undefined;
          return await attempt();
        }
        if (!(error instanceof TransientError)) throw error;
        // The database may have moved to other endpoints.
        if (this.#metadata === metadata && !signal?.aborted) this.#isInDoubt = true;
        throw once && error.ran !== "no" ? outcomeUnknown(error) : error;
      }
    };
    return retry(attempt, {
      when: (error) => error instanceof TransientError,
      forMs: retryMs,
      signal: signal ?? this.closed,
      giveUp: (error) =>
        this.closed.aborted
          ? closedError()
          : new KvStoreError("UNAVAILABLE", (error as Error).message),
    });
  }

  /** Ends all retries at once, and resolves when no request is in flight. */
  async close(graceMs: number = CLOSING_GRACE_MS): Promise<void> {
    this.#closing.abort();
    if (this.#running.size === 0) return;
    const timer = startTimer(() => {
      for (const abort of this.#running.keys()) abort.abort(new Error("the store was closed"));
    }, graceMs);
    while (this.#running.size > 0) await Promise.allSettled(this.#running.values());
    stopTimer(timer);
  }

  #current(): Metadata | undefined {
    if (!this.#isInDoubt && isFresh(this.#metadata)) return this.#metadata;
  }

  #renew(): Promise<Metadata> {
    return this.#renewal ??= this.#track((abort) => fetchMetadata(this.#url, this.#token, abort))
      .catch((error) => {
        // The old endpoints may work again while the server of the metadata is down.
        if (error instanceof TransientError && isFresh(this.#metadata)) return this.#metadata!;
        throw error;
      })
      .then((metadata) => (this.#isInDoubt = false, this.#metadata = metadata))
      .finally(() => this.#renewal = undefined);
  }

  async #track<Result>(
    send: (abort: AbortController) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const abort = new AbortController();
    const onAbort = () => abort.abort();
    signal?.addEventListener("abort", onAbort);
    const result = send(abort);
    this.#running.set(abort, result);
    try {
      return await result;
    } finally {
      this.#running.delete(abort);
      signal?.removeEventListener("abort", onAbort);
    }
  }
}

function isFresh(metadata?: Metadata): boolean {
  return metadata !== undefined && Date.now() < metadata.renewAt;
}

function outcomeUnknown(cause: Error): KvStoreError {
  const message = `The commit was applied once or not at all. ${cause.message}`;
  return new KvStoreError("OUTCOME_UNKNOWN", message, { cause });
}

export function closedError(): Error {
  return new Deno.errors.BadResource("The store was closed before the server answered");
}
