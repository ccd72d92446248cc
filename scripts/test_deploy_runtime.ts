// Checks and tests the library on the Deno that Deno Deploy documents as its runtime. It needs npx.
import config from "../deno.json" with { type: "json" };
import { ensureValkey } from "./ensure_valkey.ts";
import { ROOT, run } from "./run.ts";

const VERSION = "2.5.0";
const env = {
  // One Deno cannot always read the cache, or the KV files, of a newer one.
  DENO_DIR: `${ROOT}.cache/deno-${VERSION}`,
  // Trust what npm trusts, for machines behind a package proxy.
  DENO_TLS_CA_STORE: "system,mozilla",
  // For a step of the manual that asks for a newer Deno.
  NEWER_DENO: Deno.execPath(),
};
const oldDeno = (...args: string[]) => run("npx", ["-y", `deno@${VERSION}`, ...args], { env });

ensureValkey();
// This version adds the types of Node to the lock file.
const lock = await Deno.readFile(`${ROOT}deno.lock`);
try {
  await oldDeno("check", "--quiet", ...Object.values(config.exports));
  // Its sanitizers are on by default.
  await oldDeno("test", "-A", "--no-check", "--parallel", ...Deno.args);
} finally {
  await Deno.writeFile(`${ROOT}deno.lock`, lock);
}
