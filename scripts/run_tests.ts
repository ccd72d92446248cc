// Runs the tests and the examples in JSDoc and Markdown. Arguments go to `deno test`.
import { ensureValkey } from "./ensure_valkey.ts";

ensureValkey();
const { code } = await new Deno.Command(Deno.execPath(), {
  args: [
    "test",
    "-A",
    "--doc",
    "--parallel",
    "--sanitize-ops",
    "--sanitize-resources",
    ...Deno.args,
  ],
}).spawn().status;
Deno.exit(code);
