// Runs each suite in a process of its own. `deno task bench kv valkey` picks suites.
import { ensureValkey } from "../scripts/ensure_valkey.ts";
import { deno } from "../scripts/run.ts";

const SUITES = [
  "kv",
  "export",
  "backup",
  "search",
  "follow",
  "live",
  "remote",
  "engine",
  "queue",
  "large_values",
  "upstash",
  "valkey",
  "bulk",
  "redis",
  "memory",
  "json",
  "startup",
  "telemetry",
];

ensureValkey();
for (const suite of Deno.args.length ? Deno.args : SUITES) {
  if (!SUITES.includes(suite)) throw new Error(`No suite "${suite}". Use: ${SUITES.join(", ")}`);
  console.log(`\n${suite}`);
  await deno(["run", "-A", `${import.meta.dirname}/${suite}.ts`]);
}
