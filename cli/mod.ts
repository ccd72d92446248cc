/**
 * The command line, for Deno KV, Valkey and Upstash: look with `tree`, `list`, `get`, `count` and
 * `diff`; change with `set`, `delete` and `wipe`; move with `export`, `import`, `copy` and `pull`;
 * and `serve` a KV database that lives on Valkey.
 *
 * ```sh
 * deno install -gA --unstable-kv -n kvkit jsr:@scope/kvkit/cli
 * kvkit export ./app.db -o backup.ndjson.gz
 * ```
 *
 * @module
 */
import { main } from "./main.ts";

// An explicit exit, because Deno retries calls to a dead remote KV for ever.
if (import.meta.main) Deno.exit(await main(Deno.args));
