import { resolve } from "node:path";
import { type Address, parseAddress as parse } from "../../kv/address/parse_address.ts";
import { asUsage, UsageError } from "../usage_error.ts";

export type { Address };

const DEFAULT_NAME = "default";
const SERVER_URL = /^(kv\+)?(valkey|redis|upstash)s?:\/\//i;

/**
 * A store as named on the command line, where a server's URL means its own keys. With "kv+" or #NAME
 * it means a Deno KV database, and only then has the address a `database`. A file's path is absolute.
 */
export function parseAddress(text: string): Address {
  if (text === "") throw new UsageError("A store's name is empty");
  const address = asUsage(() => parse(text));
  if (address.kind === "file") return { ...address, location: resolve(text) };
  if (!address.name.startsWith("kv+")) return address;
  return { ...address, database: address.database ?? DEFAULT_NAME };
}

/** For a command that works only on Deno KV, so that "kv+" may be left out of a server's URL. */
export function parseKvAddress(text: string): Address {
  return parseAddress(SERVER_URL.test(text) ? text.replace(/^(kv\+)?/i, "kv+") : text);
}

/** The same, for a command that takes only a server. */
export function parseServerAddress(text: string, command: string): Address {
  if (SERVER_URL.test(text)) return parseKvAddress(text);
  throw new UsageError(`${command} takes a valkey(s)://, redis(s):// or upstash:// URL`);
}
