import { openFile } from "./file/open_file.ts";
import { requireKv } from "./store/options.ts";

/** Opens Deno's own store: a file, a KV Connect URL, or the default one. */
export async function openKv(source?: string): Promise<Deno.Kv> {
  requireKv();
  const isFile = source !== undefined && source !== ":memory:" && !/^https?:\/\//.test(source);
  return await (isFile ? openFile(source) : Deno.openKv(source));
}
