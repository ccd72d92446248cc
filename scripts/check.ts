// The static checks. Code in JSDoc and Markdown is type-checked and run by `deno task test`.
import config from "../deno.json" with { type: "json" };
import { deno } from "./run.ts";

const entryPoints = Object.values(config.exports);

await deno(["fmt", "--check"]);
await deno(["lint"]);
await deno(["check", "--quiet", ...entryPoints, "bench", "examples", "scripts"]);
await deno(["doc", "--lint", "--quiet", ...entryPoints]);
await deno(["publish", "--dry-run", "--allow-dirty", "--quiet"]);
