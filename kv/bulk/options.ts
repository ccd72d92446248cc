import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions } from "../../core/bulk/types.ts";
import type { Backend } from "../database/backend.ts";
import { openRegistered } from "../database/default_store.ts";

/** Options of every call on Deno KV. */
export interface KvOptions extends BulkOptions {
  /**
   * The store to work on, which is never closed. Leave the option out for the default store;
   * `kv: undefined` is a TypeError, so that a slip cannot reach the app's own data.
   */
  kv?: Deno.Kv;
}

export type KvOperation = Operation<Deno.KvKey>;

const STORE_METHODS = ["get", "getMany", "set", "delete", "list", "atomic"] as const;

/** Any object with `Deno.Kv`'s methods is a store, such as a tracing wrapper. */
export function isStore(value: unknown): value is Deno.Kv {
  return typeof value === "object" &&
    STORE_METHODS.every((name) => typeof (value as Deno.Kv | null)?.[name] === "function");
}

export const KV_IS_OFF =
  'Deno KV is turned off: run with --unstable-kv, or add "unstable": ["kv"] to deno.json';

export function requireKv(): void {
  if (typeof Deno.openKv !== "function") throw new TypeError(KV_IS_OFF);
}

/** Checks `options`, which may hold those of every call and the ones named in `own`. */
export function checkKvOptions(options: KvOptions, own: string[] = []): void {
  checkOptions(options, ["kv", ...own]);
  if (!("kv" in options)) requireKv();
  else if (!isStore(options.kv)) {
    throw new TypeError("The kv option is not a Deno.Kv; leave it out to use the default store");
  }
}

/** The store that `options` name. One that is opened here closes after the call's last request. */
export async function borrowStore(
  options: KvOptions,
  operation: KvOperation,
): Promise<{ kv: Deno.Kv; store: Backend }> {
  const { backendOf } = await import("../backends/backend_of.ts");
  const kv = options.kv ?? await (openRegistered({}) ?? Deno.openKv());
  if (kv !== options.kv) operation.atEnd(() => kv.close());
  return { kv, store: backendOf(kv) };
}

/** Runs `work` as one bulk call on the store that `options` name. */
export function withStore<Result>(
  options: KvOptions,
  work: (store: Backend, operation: KvOperation) => Promise<Result>,
): Promise<Result> {
  return new Operation<Deno.KvKey>(options).run(async (operation) =>
    work((await borrowStore(options, operation)).store, operation)
  );
}
