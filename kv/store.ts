import { checkOptions } from "../bulk/arguments.ts";
import { Operation } from "../bulk/operation.ts";
import type { BulkOptions } from "../bulk/types.ts";

/** Options of every call on Deno KV. */
export interface KvOptions extends BulkOptions {
  /**
   * The store to work on, which is never closed. Leave the option out for the default store;
   * `kv: undefined` is a TypeError, so that a slip cannot reach the app's own data.
   */
  kv?: Deno.Kv;
}

export type KvOperation = Operation<Deno.KvKey>;

export function isStore(value: unknown): value is Deno.Kv {
  return typeof Deno.Kv === "function" && value instanceof Deno.Kv;
}

export function requireKv(): void {
  if (typeof Deno.openKv !== "function") {
    throw new TypeError(
      'Deno KV is turned off: run with --unstable-kv, or add "unstable": ["kv"] to deno.json',
    );
  }
}

/** Checks `options`, which may hold those of every call and the ones named in `own`. */
export function checkKvOptions(options: KvOptions, own: string[] = []): void {
  checkOptions(options, ["kv", ...own]);
  requireKv();
  if ("kv" in options && !isStore(options.kv)) {
    throw new TypeError("The kv option is not a Deno.Kv; leave it out to use the default store");
  }
}

/** The store that `options` name. Disposing closes it only if it was opened here. */
export async function borrowStore(options: KvOptions): Promise<{ kv: Deno.Kv } & Disposable> {
  const kv = options.kv ?? await Deno.openKv();
  return { kv, [Symbol.dispose]: () => void (kv === options.kv || kv.close()) };
}

/** Runs `work` as one bulk call on the store that `options` name. */
export function withStore<Result>(
  options: KvOptions,
  work: (kv: Deno.Kv, operation: KvOperation) => Promise<Result>,
): Promise<Result> {
  return new Operation<Deno.KvKey>(options).run(async (operation) => {
    using store = await borrowStore(options);
    return await work(store.kv, operation);
  });
}
