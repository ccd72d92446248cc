import type { Argument, OneOrMany, Reply } from "../types.ts";
import { items, method } from "./declare.ts";
import { integers, ok, raw, text } from "./decoders.ts";

/** Runs Lua with `keys` as KEYS and `args` as ARGV. A type argument names the reply's type. */
export type RunScript = {
  (script: string, keys?: readonly string[], args?: readonly Argument[]): Promise<Reply>;
  <Result>(script: string, keys?: readonly string[], args?: readonly Argument[]): Promise<Result>;
};

function call(script: string, keys: readonly string[] = [], args: readonly Argument[] = []) {
  if (!Array.isArray(keys) || !Array.isArray(args)) {
    throw new TypeError("the keys and the arguments must each be an array");
  }
  return [script, keys.length, ...keys, ...args];
}

/** The scripting commands of `UpstashRedis`. */
export class ScriptCommands {
  /** Runs a script, given its source. */
  eval: RunScript = method("EVAL", raw<never>, call);

  /** Runs a script that may only read, and is therefore retried. */
  evalRo: RunScript = method("EVAL_RO", raw<never>, call);

  /** Runs a script that the server has cached, given its SHA-1. */
  evalsha: RunScript = method("EVALSHA", raw<never>, call);

  /** Runs a cached script that may only read, and is therefore retried. */
  evalshaRo: RunScript = method("EVALSHA_RO", raw<never>, call);

  /** For each SHA-1, 1 if the script is cached, or 0. */
  scriptExists: (...hashes: OneOrMany<string>[]) => Promise<number[]> = method(
    "SCRIPT EXISTS",
    integers,
    items,
  );

  /** Empties the script cache. */
  scriptFlush: () => Promise<"OK"> = method("SCRIPT FLUSH", ok);

  /** Caches a script, and gives its SHA-1. */
  scriptLoad: (script: string) => Promise<string> = method("SCRIPT LOAD", text);
}
