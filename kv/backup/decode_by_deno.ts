import { DatabaseSync } from "node:sqlite";
import type { StoredValue } from "../database/codec/stored.ts";

/**
 * Reads a value that only Deno's own store can, such as a CryptoKey. No API takes its bytes, so they
 * are put into a scratch file, in a folder that only this user can open.
 */
export async function decodeByDeno({ data }: StoredValue): Promise<unknown> {
  const folder = await Deno.makeTempDir({ prefix: "kvkit-" });
  try {
    using kv = await Deno.openKv(`${folder}/value`);
    await kv.set(["value"], null);
    const sqlite = new DatabaseSync(`${folder}/value`);
    try {
      sqlite.exec("PRAGMA busy_timeout = 5000");
      sqlite.prepare("UPDATE kv SET v = ?").run(data);
    } finally {
      sqlite.close();
    }
    return (await kv.get(["value"])).value;
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
}
