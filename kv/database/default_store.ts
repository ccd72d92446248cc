import type { OpenKvOptions } from "./settings.ts";

/** The key on `Deno.openKv` under which `/register` leaves its {@linkcode OpenDefault}. */
export const DEFAULT_STORE: unique symbol = Symbol("kvkit.defaultStore");

/** Opens the store that takes the default one's place, if there is one. */
export type OpenDefault = (options: OpenKvOptions) => Promise<Deno.Kv> | undefined;

export const openRegistered: OpenDefault = (options) =>
  Reflect.get(Deno.openKv ?? {}, DEFAULT_STORE)?.(options);
