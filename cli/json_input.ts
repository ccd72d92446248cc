// What `set` takes: JSON, or what `get --json` printed.
import { checkNumbers } from "../core/exact_json.ts";
import type { SetFlags } from "./stores/store.ts";
import { UsageError } from "./usage_error.ts";

/** The field "kvkit" of what `get --json` prints. It tells that from JSON to store as it is. */
export type OutputKind = "kv-entry" | "redis-entry" | "blob" | "failure";

const NOT_SETTABLE: Record<OutputKind, string> = {
  "kv-entry": "That is an entry of Deno KV, and does not fit Valkey or Upstash",
  "redis-entry": "That is a key of Valkey or Upstash, and does not fit Deno KV",
  blob: "That only describes a blob: move its content with get -o and set --file",
  failure: "That is the report of a get that failed",
};

/** Like `JSON.parse`, but it refuses an integer that would be rounded. */
export function parseJson(text: string): unknown {
  const json = JSON.parse(text);
  try {
    checkNumbers(text);
    return json;
  } catch {
    throw new UsageError("A number in the JSON is too large to keep exactly: write it as a string");
  }
}

/** Whether `json` is what `get --json` printed. It throws unless that was of the `wanted` kind. */
export function isOutputOfGet(json: unknown, wanted: OutputKind): json is Record<string, unknown> {
  const kind = (json as { kvkit?: unknown } | null)?.kvkit;
  if (kind === wanted) return true;
  if (typeof kind !== "string" || !Object.hasOwn(NOT_SETTABLE, kind)) return false;
  throw new UsageError(NOT_SETTABLE[kind as OutputKind]);
}

export function notJson(): UsageError {
  return new UsageError(`The value is not JSON. Text needs its quotes, as in '"hello"'`);
}

/** The `expiresAt` for `setEntry`: from --expire-in, or else the one that `get --json` printed. */
export function expiryOfSet({ expireIn }: SetFlags, printed?: unknown): number | null | undefined {
  if (expireIn !== undefined) return expireIn === "never" ? null : Date.now() + expireIn;
  if (printed === undefined || printed === null) return undefined;
  if (typeof printed === "number" && printed > Date.now()) return printed;
  throw new Error("The entry has expired since it was read; give --expire-in");
}
