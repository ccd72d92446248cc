/**
 * The command line: `count`, `export`, `import`, `copy`, `pull` and `wipe`.
 *
 * ```sh
 * deno install -gA --unstable-kv -n kvkit jsr:@scope/kvkit/cli
 * kvkit export ./app.db -o backup.ndjson
 * ```
 *
 * @module
 */
import { main } from "./main.ts";

// An explicit exit, because Deno retries calls to a dead remote KV for ever.
if (import.meta.main) Deno.exit(await main(Deno.args));
