import { flag, named, NX_XX, type Option, optionsOf, whole } from "../../core/option_words.ts";
import type { OneOrMany } from "../types.ts";
import { GT_LT, items, method } from "./declare.ts";
import { array, type Decoder, integer, ok, text, textOrNull, texts } from "./decoders.ts";

/** When an expiry may be changed. */
export interface ExpireOptions {
  /** Only if there is none. */
  nx?: boolean;
  /** Only if there is one. */
  xx?: boolean;
  /** Only to a later time. */
  gt?: boolean;
  /** Only to an earlier time. */
  lt?: boolean;
}

/** Options of the SCAN family. */
export interface ScanOptions {
  /** A glob that names must match. */
  match?: string;
  /** A hint of how many items to examine for each page. */
  count?: number;
}

/** Options of `scan` and `scanKeys`. */
export interface KeyScanOptions extends ScanOptions {
  /** Only keys of this type, such as `"hash"`. */
  type?: string;
}

/** One page of a scan: the next cursor, which is `"0"` at the end, and the page's items. */
export type ScanPage<Item> = [cursor: string, items: Item[]];

/** The items of every page of a scan. */
export async function* followCursor<Item>(
  readPage: (cursor: string) => Promise<ScanPage<Item>>,
): AsyncGenerator<Item, void> {
  let cursor = "0";
  do {
    const [next, items] = await readPage(cursor);
    yield* items;
    cursor = next;
  } while (cursor !== "0");
}

const SCAN: Record<string, Option> = { match: named("MATCH"), count: whole("COUNT") };
const scanOptions = optionsOf(SCAN);
const keyScanOptions = optionsOf({ ...SCAN, type: named("TYPE") });
const copyOptions = optionsOf({ replace: flag("REPLACE") });
const flushOptions = optionsOf({ async: flag("ASYNC") });

export const expireOptions: (options?: ExpireOptions) => unknown[] = optionsOf(
  { ...NX_XX, ...GT_LT },
  ["nx", "xx"],
  ["nx", "gt", "lt"],
);

export function scanArguments(key: string, cursor: string | 0, options?: ScanOptions): unknown[] {
  return [key, cursor, ...scanOptions(options)];
}

export function pageOf<Item>(decode: Decoder<Item[]>): Decoder<ScanPage<Item>> {
  return (reply) => {
    const [cursor, page] = array(reply);
    return [text(cursor), decode(page)];
  };
}

function expiry(key: string, time: number, options?: ExpireOptions): unknown[] {
  return [key, time, ...expireOptions(options)];
}

/** The key, expiry and database commands of `UpstashRedis`. */
export class KeyCommands {
  /** Copies a key. Gives 1, or 0 if `destination` exists and `replace` is not set. */
  copy: (source: string, destination: string, options?: { replace?: boolean }) => Promise<number> =
    method("COPY", integer, (from, to, options?) => [from, to, ...copyOptions(options)]);

  /** The number of keys in the database. */
  dbsize: () => Promise<number> = method("DBSIZE", integer);

  /** Deletes keys, and gives how many existed. */
  del: (...keys: OneOrMany<string>[]) => Promise<number> = method("DEL", integer, items);

  /** Gives `message` back. */
  echo: (message: string) => Promise<string> = method("ECHO", text);

  /** How many of the keys exist. */
  exists: (...keys: OneOrMany<string>[]) => Promise<number> = method("EXISTS", integer, items);

  /** Expires the key after `seconds`. Gives 1, or 0 if it is missing or a condition failed. */
  expire: (key: string, seconds: number, options?: ExpireOptions) => Promise<number> = method(
    "EXPIRE",
    integer,
    expiry,
  );

  /** Like `expire`, at a Unix time in seconds. */
  expireat: (key: string, time: number, options?: ExpireOptions) => Promise<number> = method(
    "EXPIREAT",
    integer,
    expiry,
  );

  /** The Unix time in seconds when the key expires; -1 for never, -2 for a missing key. */
  expiretime: (key: string) => Promise<number> = method("EXPIRETIME", integer);

  /** Deletes every key. */
  flushdb: (options?: { async?: boolean }) => Promise<"OK"> = method("FLUSHDB", ok, flushOptions);

  /** Every key that matches a glob, in one reply. Prefer `scanKeys` on a large database. */
  keys: (pattern: string) => Promise<string[]> = method("KEYS", texts);

  /** Removes the key's expiry. Gives 1 if it had one, or 0. */
  persist: (key: string) => Promise<number> = method("PERSIST", integer);

  /** Like `expire`, in milliseconds. */
  pexpire: (key: string, milliseconds: number, options?: ExpireOptions) => Promise<number> = method(
    "PEXPIRE",
    integer,
    expiry,
  );

  /** Like `expire`, at a Unix time in milliseconds. */
  pexpireat: (key: string, time: number, options?: ExpireOptions) => Promise<number> = method(
    "PEXPIREAT",
    integer,
    expiry,
  );

  /** Like `expiretime`, in milliseconds. */
  pexpiretime: (key: string) => Promise<number> = method("PEXPIRETIME", integer);

  /** Gives `"PONG"`. */
  ping: () => Promise<string> = method("PING", text);

  /** Like `ttl`, in milliseconds. */
  pttl: (key: string) => Promise<number> = method("PTTL", integer);

  /** Any one key, or null if there is none. */
  randomkey: () => Promise<string | null> = method("RANDOMKEY", textOrNull);

  /** Renames a key, replacing `destination`. */
  rename: (source: string, destination: string) => Promise<"OK"> = method("RENAME", ok);

  /** Renames a key. Gives 1, or 0 if `destination` exists. */
  renamenx: (source: string, destination: string) => Promise<number> = method("RENAMENX", integer);

  /** One page of keys. Start with cursor 0, or let `scanKeys` follow the cursor. */
  scan: (cursor: string | 0, options?: KeyScanOptions) => Promise<ScanPage<string>> = method(
    "SCAN",
    pageOf(texts),
    (cursor, options?) => [cursor, ...keyScanOptions(options)],
  );

  /** Marks keys as just used, and gives how many exist. */
  touch: (...keys: OneOrMany<string>[]) => Promise<number> = method("TOUCH", integer, items);

  /** Seconds until the key expires; -1 for never, -2 for a missing key. */
  ttl: (key: string) => Promise<number> = method("TTL", integer);

  /** The key's type, such as `"string"` or `"zset"`, or `"none"`. */
  type: (key: string) => Promise<string> = method("TYPE", text);

  /** Like `del`, but frees the memory in the background. */
  unlink: (...keys: OneOrMany<string>[]) => Promise<number> = method("UNLINK", integer, items);
}
