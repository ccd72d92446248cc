// Runs each suite in a process of its own. `deno task bench kv valkey` picks suites.
import { ensureValkey } from "../scripts/ensure_valkey.ts";

const SUITES = ["kv", "upstash", "valkey", "bulk", "memory"];

ensureValkey();
for (const suite of Deno.args.length ? Deno.args : SUITES) {
  if (!SUITES.includes(suite)) throw new Error(`No suite "${suite}". Use: ${SUITES.join(", ")}`);
  console.log(`\n${suite}`);
  const { success } = await new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", `${import.meta.dirname}/${suite}.ts`],
  }).spawn().status;
  if (!success) Deno.exit(1);
}
