/**
 * The command line, for Deno KV, Valkey and Upstash: look with `ui`, `tree`, `list`, `get`, `count`
 * and `diff`; change with `set`, `delete` and `wipe`; move with `export`, `import`, `copy` and
 * `pull`; and manage KV databases on a server with `databases`, `drop`, `queue` and `serve`.
 *
 * ```sh
 * deno install -gA --unstable-kv -n kvkit jsr:@scope/kvkit/cli
 * kvkit export ./app.db -o app.ndjson.gz
 * ```
 *
 * @module
 */
import { main } from "./main.ts";

// An explicit exit, so that a pending read of stdin or a silent store cannot keep the process alive.
if (import.meta.main) Deno.exit(await main(Deno.args));
