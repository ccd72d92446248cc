/** Opens Deno's own store in the file at `path`. */
export function openFile(path: string): Promise<Deno.Kv> {
  return Deno.openKv(path);
}
