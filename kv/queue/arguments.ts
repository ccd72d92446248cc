// Checks the arguments of the queue functions.
import { checkFields, isPlainObject } from "../../core/arguments.ts";
import { isStore } from "../bulk/options.ts";
import type { Workers } from "../database/workers.ts";
import { workersOf } from "../database/handles.ts";

/** The option that every queue function takes. */
export interface QueueOptions {
  /** A store from `openKv`, in memory, in a file or on a server. */
  kv: Deno.Kv;
}

/** Checks `options`, which may hold `kv` and the ones named in `own`. */
export function workersIn(options: QueueOptions, own: string[] = []): Workers {
  if (!isPlainObject(options as unknown) || !isStore(options.kv)) {
    throw new TypeError("The store goes in as { kv }, a Deno.Kv from openKv");
  }
  checkFields(options, ["kv", ...own], "option");
  return workersOf(options.kv);
}
