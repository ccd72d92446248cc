import assert from "node:assert/strict";
import { finished, ROOT, spawnDeno } from "../support/run_deno.ts";

const CLIENTS = ["kv", "upstash", "valkey"];
/** The folders and packages that each part of the library may import. */
const ALLOWED: Record<string, string[]> = {
  core: [],
  kv: ["core"],
  upstash: ["core", "eventsource-parser"],
  valkey: ["core", "iovalkey", "@iovalkey/commands", "cluster-key-slot"],
  "copy.ts": ["core", "kv"],
  "diff.ts": ["core", "kv"],
  "mod.ts": [...CLIENTS, "copy.ts", "diff.ts"],
  fixtures: [...CLIENTS, "core", "iovalkey"],
  cli: [...CLIENTS, "core", "copy.ts", "diff.ts", "commander"],
};

function partOf(specifier: string): string {
  const inPackage = /^npm:\/?((?:@[^/]+\/)?[^@/]+)/.exec(specifier)?.[1];
  return inPackage ?? specifier.replace(new URL("../../", import.meta.url).href, "").split("/")[0];
}

Deno.test("imports point one way, and reach no test or benchmark dependency", async () => {
  const { exports } = JSON.parse(await Deno.readTextFile(`${ROOT}deno.json`));
  const seen = new Set<string>();
  for (const entryPoint of Object.values<string>(exports)) {
    const { modules } = JSON.parse(
      (await finished(spawnDeno(["info", "--json", entryPoint]))).stdout,
    );
    for (const { specifier, dependencies = [] } of modules) {
      if (!specifier.startsWith("file:")) continue;
      const part = partOf(specifier);
      seen.add(part);
      for (const { code, type } of dependencies) {
        const target = partOf((code ?? type).specifier);
        // /upstash, and so core/, stays on Web APIs.
        const builtIn = target.startsWith("node:") && part !== "upstash" && part !== "core";
        assert(
          builtIn || target === part || ALLOWED[part].includes(target),
          `${specifier} imports ${target}`,
        );
      }
    }
  }
  assert.deepEqual([...seen].sort(), Object.keys(ALLOWED).sort());
});
