import assert from "node:assert/strict";
import { finished, ROOT, spawnDeno } from "../support/run_deno.ts";

const CLIENTS = ["kv", "upstash", "valkey"];
/** The folders and packages that each part of the library may import. */
const ALLOWED: Record<string, string[]> = {
  core: [],
  "deno.json": [],
  redis: ["core"],
  kv: ["core", "redis", "upstash", "valkey"],
  upstash: ["core", "redis"],
  valkey: ["core", "redis", "iovalkey", "@iovalkey/commands"],
  "copy.ts": ["core", "redis", "kv"],
  "diff.ts": ["core", "redis", "kv"],
  "register.ts": ["kv"],
  "mod.ts": [...CLIENTS, "copy.ts", "diff.ts"],
  fixtures: [...CLIENTS, "core", "redis", "iovalkey"],
  formats: ["core", "kv", "csv-stringify"],
  ui: ["core", "formats", "kv", "hono"],
  cli: [
    ...CLIENTS,
    "core",
    "formats",
    "ui",
    "redis",
    "copy.ts",
    "diff.ts",
    "deno.json",
    "commander",
    "stream-json",
    "stream-chain",
  ],
};

type Dependency = Record<"code" | "type", { specifier: string }>;

function partOf(specifier: string): string {
  const inPackage = /^npm:\/?((?:@[^/]+\/)?[^@/]+)/.exec(specifier)?.[1];
  return inPackage ?? specifier.replace(new URL("../../", import.meta.url).href, "").split("/")[0];
}

/** What each source file imports, for its code or for its types. */
async function readImports(): Promise<Map<string, string[]>> {
  const { exports } = JSON.parse(await Deno.readTextFile(`${ROOT}deno.json`));
  const imports = new Map<string, string[]>();
  for (const entryPoint of Object.values<string>(exports)) {
    const { modules } = JSON.parse(
      (await finished(spawnDeno(["info", "--json", entryPoint]))).stdout,
    );
    for (const { specifier, dependencies = [] } of modules) {
      if (!specifier.startsWith("file:")) continue;
      imports.set(
        specifier,
        dependencies.map(({ code, type }: Dependency) => (code ?? type).specifier),
      );
    }
  }
  return imports;
}

/** One circle for each import that closes one. */
function findCircles(imports: Map<string, string[]>): string[] {
  const circles: string[] = [];
  const finished = new Set<string>();
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(" → "));
    else if (!finished.has(file)) {
      for (const target of imports.get(file) ?? []) visit(target, [...path, file]);
      finished.add(file);
    }
  };
  for (const file of imports.keys()) visit(file, []);
  return circles;
}

const imports = await readImports();

Deno.test("imports point one way, and reach no test or benchmark dependency", () => {
  for (const [file, targets] of imports) {
    const part = partOf(file);
    for (const target of targets.map(partOf)) {
      // /upstash, and so core/ and redis/, stays on Web APIs.
      const builtIn = target.startsWith("node:") && !["upstash", "redis", "core"].includes(part);
      assert(
        builtIn || target === part || ALLOWED[part].includes(target),
        `${file} imports ${target}`,
      );
    }
  }
  assert.deepEqual(new Set([...imports.keys()].map(partOf)), new Set(Object.keys(ALLOWED)));
});

Deno.test("no files import each other in a circle, types included", () => {
  assert.deepEqual(findCircles(new Map([["a", ["b"]], ["b", ["c", "a"]]])), ["a → b → a"]);
  assert.deepEqual(findCircles(imports), []);
});

/** The folders of kv/, from the top down. Each may import only those on later lines. */
const KV_LAYERS = [
  ["mod.ts"],
  ["serve", "backup"],
  ["open_kv.ts"],
  ["transfer", "search"],
  ["address", "telemetry"],
  ["export", "inspect"],
  ["blob", "queue"],
  ["bulk"],
  ["backends/redis", "backends/remote", "backends/file", "backends/backend_of.ts"],
  ["backends/memory", "backends/foreign"],
  ["database"],
];

Deno.test("the folders of kv/ import each other in one direction", () => {
  const kv = new URL("../../kv/", import.meta.url).href;
  const folderOf = (file: string) => /^(backends\/)?[^/]+/.exec(file.slice(kv.length))![0];
  const layerOf = (file: string) => KV_LAYERS.findIndex((layer) => layer.includes(folderOf(file)));
  const upwards = [...imports].filter(([file]) => file.startsWith(kv)).flatMap(
    ([file, targets]) => {
      assert(layerOf(file) >= 0, `${file} is in no layer`);
      return targets.filter((target) =>
        target.startsWith(kv) && folderOf(target) !== folderOf(file)
      )
        .filter((target) => layerOf(target) <= layerOf(file))
        .map((target) => `${file} → ${target}`.replaceAll(kv, ""));
    },
  );
  assert.deepEqual(upwards, []);
});

Deno.test("importing /kv loads no backend, client, package or module of Node", async () => {
  const { modules, roots } = JSON.parse(
    (await finished(spawnDeno(["info", "--json", "kv/mod.ts"]))).stdout,
  );
  const loaded = new Set<string>(roots);
  for (const file of loaded) {
    const { dependencies = [] } = modules.find((one: Dependency["code"]) => one.specifier === file);
    for (const { code, isDynamic } of dependencies) {
      if (code && !isDynamic) loaded.add(code.specifier);
    }
  }
  const heavy = /^(npm|node):|\/(kv\/backends|valkey|upstash)\/|built_ins/;
  assert.deepEqual([...loaded].filter((file) => heavy.test(file.replace(ROOT, "/"))), []);
  assert(loaded.size > 30 && loaded.size < 85, `${loaded.size} files`);
});

Deno.test("only valkey/iovalkey/ knows iovalkey's undocumented members", () => {
  for (const [file, targets] of imports) {
    if (file.includes("/valkey/iovalkey/")) continue;
    assert(!targets.some((target) => target.endsWith("/iovalkey/internals.ts")), file);
  }
});

Deno.test("the command line uses the public entry points, and few modules behind them", () => {
  const root = new URL("../../", import.meta.url).href;
  const internal = [...imports].filter(([file]) => partOf(file) === "cli")
    .flatMap(([, targets]) => targets.filter((target) => target.startsWith(root)))
    .map((target) => target.slice(root.length))
    // The root's copy and diff are public, but its mod.ts would load iovalkey for every command.
    .filter((path) => !/^(cli\/.*|\w+\/mod\.ts|deno\.json|copy\.ts|diff\.ts)$/.test(path));
  assert.deepEqual([...new Set(internal)].sort(), [
    "core/base64.ts",
    "core/exact_json.ts",
    "core/export/json_records.ts",
    "core/promises.ts",
    "formats/csv.ts",
    "formats/key_json.ts",
    "formats/plain_json.ts",
    "formats/plain_value.ts",
    "formats/text.ts",
    "kv/address/open_store.ts",
    "kv/address/parse_address.ts",
    "kv/backends/file/file_state.ts",
    "kv/backup/backup_file.ts",
    "kv/backup/export_store.ts",
    "kv/backup/history.ts",
    "kv/backup/restore.ts",
    "kv/backup/undo.ts",
    "kv/bulk/read/transform.ts",
    "kv/database/codec/encode_key.ts",
    "kv/database/queue.ts",
    "kv/export/read_entry.ts",
    "kv/export/selected.ts",
    "kv/export/write_entry.ts",
    "kv/export/write_whole_file.ts",
    "kv/queue/move_messages.ts",
    "kv/search/field_path.ts",
    "kv/search/filter.ts",
    "kv/search/find_entries.ts",
    "kv/search/matches.ts",
    "kv/transfer/compare/value_changes.ts",
    "kv/transfer/restorer.ts",
    "redis/export/selected.ts",
    "redis/own_keys.ts",
    "ui/routes.ts",
    "ui/visit.ts",
  ]);
});

Deno.test("one module imports the JSON parser, and it is loaded only on demand", async () => {
  const users = [...imports].filter(([, targets]) => targets.map(partOf).includes("stream-json"));
  assert.deepEqual(users.map(([file]) => file.split("/").slice(-2).join("/")), [
    "cli/json_lines.ts",
  ]);
  for (const [file, targets] of imports) {
    if (!targets.includes(users[0][0])) continue;
    assert.doesNotMatch(await Deno.readTextFile(new URL(file)), /from "[^"]*json_lines\.ts"/);
  }
});

Deno.test("only the command kvkit ui reaches the page, and it loads that on demand", async () => {
  const users = [...imports]
    .filter(([file, targets]) => partOf(file) !== "ui" && targets.map(partOf).includes("ui"))
    .map(([file]) => file);
  assert.deepEqual(users, [new URL("../../cli/commands/ui.ts", import.meta.url).href]);
  assert.doesNotMatch(await Deno.readTextFile(new URL(users[0])), /^import (?!type).*\/ui\//m);
});
