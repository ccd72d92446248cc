import type { KeySelector } from "../core/redis/types.ts";
import { readKey } from "../kv/backup/read_entry.ts";
import { UsageError } from "./usage_error.ts";

/** Every command's flags, as the parser gives them. */
export interface Flags {
  prefix?: string[];
  prefixJson?: string;
  match?: string;
  output?: string;
  overwrite?: boolean;
  expireIn?: number;
  allowEmpty?: boolean;
  yes?: boolean;
  dryRun?: boolean;
  json?: boolean;
  timeout?: number;
  concurrency?: number;
}

export function kvSelector({ prefix = [], prefixJson, match }: Flags): Deno.KvListSelector {
  if (match !== undefined) throw new UsageError("Deno KV has no globs: use --prefix, not --match");
  if (prefixJson === undefined) return { prefix };
  try {
    return { prefix: JSON.parse(prefixJson).map(toKeyPart) };
  } catch {
    throw new UsageError(
      `--prefix-json takes an array of key parts, such as '["user",7,{"type":"bigint","value":"9"}]'`,
    );
  }
}

function toKeyPart(json: unknown): Deno.KvKeyPart {
  return typeof json === "object" ? readKey([json])[0] : json as Deno.KvKeyPart;
}

/** Nothing stands for every key. */
export function redisSelector({ prefix, prefixJson, match }: Flags): KeySelector | undefined {
  if (prefixJson !== undefined || (prefix && prefix.length > 1)) {
    throw new UsageError("A Valkey or Upstash key has no parts: give one --prefix, or --match");
  }
  if (prefix?.[0] === "" || match === "") throw new UsageError("--prefix or --match is empty");
  if (prefix) return { prefix: prefix[0] };
  if (match !== undefined) return { match };
}
