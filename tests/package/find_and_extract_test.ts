// Runs the guide as written, in an empty folder.
import assert from "node:assert/strict";
import { openKv } from "@scope/kvkit/kv";
import { CLI_ARGS, forShell } from "../cli/kvkit.ts";
import { listed } from "../support/kv.ts";
import { ROOT, tempDir } from "../support/run_deno.ts";

const GUIDE = Deno.readTextFileSync(`${ROOT}docs/guides/find-and-extract.md`);
/** Stands in for installing kvkit. */
const INSTALLED = `set -e
kvkit() { ${forShell([Deno.execPath(), ...CLI_ARGS])} "$@"; }
deno() { verb=$1; shift; ${forShell([Deno.execPath()])} $verb ${
  forShell([`--config=${ROOT}deno.json`])
} "$@"; }
`;
/** The guide asks for a Deno after 2.5 to run VACUUM. That one gets a cache of its own. */
const NEWER_DENO = `deno() { DENO_DIR=$CACHE ${
  forShell([Deno.env.get("NEWER_DENO") ?? Deno.execPath()])
} "$@"; }
`;

Deno.test("the guide to finding, extracting and erasing runs as written", async () => {
  await using folder = await tempDir();
  await using cache = await tempDir();
  const [cwd, env] = [folder.path, { NO_COLOR: "1", CACHE: cache.path }];
  for (const [, name, code] of GUIDE.matchAll(/Save\sthis\sas\s`(.+?)`[^]*?```ts.*\n([^]*?)```/g)) {
    Deno.writeTextFileSync(`${cwd}/${name}`, code);
  }
  async function follow(heading: string, setUp = ""): Promise<string> {
    const section = GUIDE.split(/^## /m).find((text) => text.startsWith(heading))!;
    const script = Array.from(section.matchAll(/```sh\n([^]*?)```/g), ([, code]) => code).join("");
    const options = { args: ["-c", INSTALLED + setUp + script], cwd, env };
    const { code, stdout, stderr } = await new Deno.Command("/bin/sh", options).output();
    assert.equal(code, 0, new TextDecoder().decode(stderr));
    return new TextDecoder().decode(stdout);
  }
  const filesWith = (text: string) =>
    Array.from(Deno.readDirSync(cwd), ({ name }) => name)
      .filter((name) => Deno.readTextFileSync(`${cwd}/${name}`).includes(text));

  assert.equal(GUIDE.match(/^## /gm)!.length, 6);
  assert.match(await follow("Load"), /shops +3 +\d+ B +█/);
  // As a running app does, this keeps the file's log in place.
  using app = await openKv(`${cwd}/shop.db`);
  assert.match(await follow("Find"), /^\["shops","acme","orders",7] .*\n\["users",1] .*\n2\n$/);
  assert.match(await follow("Make a spreadsheet"), /^{"key":\["users",1],"value":{"id":1,/);
  assert.match(Deno.readTextFileSync(`${cwd}/unpaid.csv`), /,7,740,Zoë\r\n.*,8,95,Grace\r\n$/);
  assert.equal((await follow("Make a copy")).match(/User \d/g)!.length, 5);
  assert.deepEqual(filesWith("Grace").filter((name) => name.startsWith("dev")), []);
  assert.match(await follow("Build"), /value +2\n/);
  assert(filesWith("zoe@").some((name) => name.startsWith("shop.db")));
  assert.match(await follow("Erase", NEWER_DENO), /^0\|0\|0$/m);
  assert.deepEqual(filesWith("zoe@"), []);
  assert.deepEqual((await listed(app)).map(([key]) => key.at(-1)), [8, 9, 2, "grace@example.com"]);
});
