import type { Backend } from "../database/backend.ts";
import { backends } from "../database/handles.ts";
import { ForeignBackend } from "./foreign/foreign_backend.ts";

/** The store behind a handle. One that kvkit did not open is reached through its public methods. */
export function backendOf(kv: Deno.Kv): Backend {
  return backends.get(kv) ?? new ForeignBackend(kv);
}
