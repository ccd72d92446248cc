// `deno test --doc` runs the manual's code. This checks its links, and runs as scripts the examples
// that are whole programs.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { countMessages, openKv } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { finished, ROOT, runProgram, spawnDeno, tempDir } from "../support/run_deno.ts";

const read = (page: string) => Deno.readTextFileSync(join(ROOT, page));
const proseOf = (page: string) => read(page).replace(/^```[^]*?^```/gm, "");
const firstExampleOf = (page: string) => read(page).match(/```ts.*\n([^]*?)```/)![1];

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(page: string): string[] {
  return Array.from(
    proseOf(page).matchAll(/^#+ (.*)/gm),
    ([, heading]) => heading.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"),
  );
}

Deno.test("every relative link leads to a file and a heading that exist", () => {
  const docs = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" });
  const pages = [...readdirSync(ROOT), ...docs.map((name) => join("docs", name))]
    .filter((name) => name.endsWith(".md"));
  const links = pages.flatMap((page) =>
    Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g), ([, link]) => ({ page, link }))
  );
  assert(links.length > pages.length);

  const broken = links.filter(({ page, link }) => {
    const [path, anchor] = link.split("#");
    const target = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
  assert.deepEqual(broken, []);
});

Deno.test("the README's first example counts its runs on Valkey, and exits", async () => {
  await using server = await startValkey();
  for (const runs of [1, 2]) {
    const { code, stdout, stderr } = await runProgram(firstExampleOf("README.md"), ["-A"], {
      env: { KV_URL: server.url },
    });
    assert.equal(code, 0, stderr);
    assert.equal(stdout, `This is run number ${runs}.\n`);
  }
});

// Its code must be at the top level and never ends, so `deno test --doc` cannot run it.
for (const [timeline, name] of [["production", "default"], ["git-branch/x", "git-branch/x"]]) {
  Deno.test(`on ${timeline}, the Deploy guide's app queues a visit in ${name}, and ends on SIGINT`, async () => {
    await using upstash = await startUpstash();
    await using folder = await tempDir();
    const path = `${folder.path}/socket`;
    const env = {
      KV_URL: upstash.url.replace("http", "upstash"),
      UPSTASH_REDIS_REST_TOKEN: upstash.token,
      DENO_TIMELINE: timeline,
      DENO_SERVE_ADDRESS: `unix:${path}`,
    };
    const app = spawnDeno(["run", "-A", "--unstable-cron", "-"], { env });
    let hasEnded = false;
    const ended = finished(app, firstExampleOf("docs/guides/deno-deploy.md"))
      .finally(() => hasEnded = true);
    try {
      // The socket's file appears a moment before it takes connections.
      const isListening = () =>
        Deno.connect({ transport: "unix", path }).then((conn) => (conn.close(), true), () => false);
      while (!hasEnded && !await isListening()) await delay(20);
      if (hasEnded) assert.fail((await ended).stderr);
      using client = Deno.createHttpClient({ proxy: { transport: "unix", path } });
      assert.match(await (await fetch("http://localhost/home", { client })).text(), /later/);
    } finally {
      if (!hasEnded) app.kill("SIGINT");
      await ended;
    }
    assert.equal((await ended).code, 0);
    await using kv = await openKv(upstash.client, { name });
    const { waiting, delayed } = await countMessages({ kv });
    assert.equal(waiting + delayed, 1);
  });
}
