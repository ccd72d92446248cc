import assert from "node:assert/strict";
import type { TempKv } from "@scope/kvkit/fixtures";
import { exportEntries, multiGet } from "@scope/kvkit/kv";
import { fromByteText } from "../../kv/database/codec/byte_text.ts";
import { encodeKey } from "../../kv/database/codec/encode_key.ts";
import { openSqlite } from "./sqlite.ts";

export const ALL = { prefix: [] };
export const HOUR = 3_600_000;

export function backupOf(kv: Deno.Kv): Promise<string> {
  return new Response(exportEntries(ALL, { kv })).text();
}

/** Runs a statement on the store's file, behind Deno's back. */
export function tamper({ path }: TempKv, statement: string, ...values: Uint8Array[]): void {
  const sqlite = openSqlite(path);
  sqlite.prepare(statement).run(...values);
  sqlite.close();
}

/** Makes the keys that begin with `prefix` expired. Deno's next sweep is a minute after it opened. */
export function expireUnswept(kv: TempKv, prefix: Deno.KvKey): void {
  const bounds = [encodeKey(prefix), `${encodeKey(prefix)}\xff`].map(fromByteText);
  tamper(kv, "UPDATE kv SET expiration_ms = 1 WHERE k >= ? AND k < ?", ...bounds);
}

/** The entry exists, and expires at `expected` or, on a slow machine, somewhat later. */
export async function assertExpiry(kv: Deno.Kv, key: Deno.KvKey, expected: number | undefined) {
  const [{ expiresAt, versionstamp }] = await multiGet([key], { kv });
  assert(versionstamp);
  if (expected === undefined) return assert.equal(expiresAt, undefined);
  const late = expiresAt! - expected;
  assert(late >= -1 && late < 120_000, `It expires ${late} ms late`);
}

/** A value that only Deno's own KV keeps, where this Deno's does. */
export function cryptoKey(): Promise<CryptoKey> {
  return crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
}
