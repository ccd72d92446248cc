// Drives the page of `kvkit ui` in Chromium: `deno task test:browser`. With KVKIT_SCREENSHOTS set
// to a folder, it saves a picture of each view there.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { startRemoteKv, startValkey } from "@scope/kvkit/fixtures";
import { countMessages, getEntry, listDatabases, openKv } from "@scope/kvkit/kv";
import { uiHandler } from "@scope/kvkit/ui";
import type { Page } from "playwright-core";
import { siteHandler } from "../../ui/routes.ts";
import { ensureValkey } from "../ensure_valkey.ts";
import { checkAccess, startChromium } from "./chromium.ts";
import { fillShop, MARKUP, order } from "./sample.ts";

const token = crypto.randomUUID();
const SCREENSHOTS = Deno.env.get("KVKIT_SCREENSHOTS");
const DESK = { width: 1280, height: 800 };
const LOOKS = [
  { name: "light", colorScheme: "light", size: DESK },
  { name: "dark", colorScheme: "dark", size: DESK },
  { name: "phone", colorScheme: "light", size: { width: 375, height: 720 } },
] as const;

/** Serves `handler` on loopback. */
function serve(handler: (request: Request) => Response | Promise<Response>) {
  const stopper = new AbortController();
  const options = { hostname: "127.0.0.1", port: 0, signal: stopper.signal, onListen() {} };
  const { addr, finished } = Deno.serve(options, handler);
  return {
    url: `http://127.0.0.1:${addr.port}/admin/kv`,
    [Symbol.asyncDispose]: () => (stopper.abort(), finished),
  };
}

ensureValkey();

Deno.test(
  "the page in Chromium",
  { sanitizeOps: false, sanitizeResources: false },
  async (test) => {
    await using cleanUp = new AsyncDisposableStack();
    const folder = await Deno.makeTempDir({ prefix: "kvkit-browser-" });
    cleanUp.defer(() => Deno.remove(folder, { recursive: true }));
    const valkey = cleanUp.use(await startValkey());
    const kv = cleanUp.use(await openKv(valkey.client, { onError() {} }));
    const backup = `${folder}/shop.backup`;
    await fillShop(kv, backup);
    const { url } = cleanUp.use(serve(uiHandler(kv, { token, writable: true, backup })));
    const browser = cleanUp.adopt(await startChromium(), (browser) => browser.close());
    const context = await browser.newContext({ viewport: DESK, timezoneId: "Asia/Kolkata" });
    const page: Page = await context.newPage();
    page.setDefaultTimeout(15_000);

    const faults: string[] = [];
    page.on("pageerror", ({ message }) => faults.push(message));
    page.on("dialog", (dialog) => (faults.push("A stored script ran"), dialog.dismiss()));
    page.on("console", (line) => /Content Security/.test(line.text()) && faults.push(line.text()));
    page.on(
      "request",
      (sent) => /^(http:\/\/127\.0\.0\.1:|data:)/.test(sent.url()) || faults.push(sent.url()),
    );

    const step = (name: string, body: () => Promise<void>) =>
      test.step(name, async () => {
        await body();
        assert.deepEqual(faults.splice(0), []);
      });
    const open = (query: Record<string, string>) =>
      page.goto(`${url}?${new URLSearchParams(query)}`);
    const openEntry = (...key: unknown[]) => open({ view: "entry", key: JSON.stringify(key) });
    const link = (name: string | RegExp) => page.getByRole("link", { name, exact: true }).first();
    const button = (name: string) => page.getByRole("button", { name, exact: true }).first();
    const see = (text: string | RegExp) => page.getByText(text).first().waitFor();
    // A string would match in any letter case, and so would "not saved." on the page before.
    const saved = () => see(/Saved\./);
    const editor = page.getByLabel("Value", { exact: true });
    const edit = async (from: string, to: string) =>
      editor.fill((await editor.inputValue()).replace(from, to));

    /** Checks the view as it is now, in each look. */
    async function inspect(view: string): Promise<void> {
      await page.waitForLoadState();
      // axe-core misjudges an element that is replaced while it looks.
      await page.locator("[aria-busy=true]").waitFor({ state: "detached" });
      for (const toggle of await page.getByLabel("Live updates").all()) await toggle.uncheck();
      for (const { name, colorScheme, size } of LOOKS) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize(size);
        if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/${view}-${name}.png` });
        await checkAccess(page, `${view}, ${name}`);
      }
      await page.setViewportSize(DESK);
    }

    await step("the token is asked for, and leaves the address bar", async () => {
      assert.equal((await page.goto(url))!.status(), 401);
      await inspect("token");
      await page.getByLabel("Token").fill(token);
      await page.keyboard.press("Enter");
      await link(/^orders 240 /).waitFor();
      assert.equal(page.url(), `${url}?view=data`);
      assert.equal(await page.evaluate("document.cookie"), "");
      await inspect("all");
    });

    await step("pages go both ways, and so does the history", async () => {
      await link(/^orders 240 /).click();
      await page.getByRole("columnheader", { name: "customer" }).waitFor();
      await link("Next").click();
      await link("100").waitFor();
      await link("Previous").click();
      await link("0").waitFor();
      await page.goBack();
      await link("100").waitFor();
    });

    await step("a search by keyboard, and its download", async () => {
      await page.waitForLoadState();
      await page.keyboard.press("/");
      await page.keyboard.type("total > 850 and paid = false");
      await page.keyboard.press("Enter");
      const ids = [...Array(241).keys()].filter((id) => order(id).total > 850 && !order(id).paid);
      await see(`${ids.length} entries`);
      await inspect("search");
      const [download] = await Promise.all([
        page.waitForEvent("download"),
        link("Download JSON").click(),
      ]);
      const entries: { key: unknown[] }[] = JSON.parse(
        await Deno.readTextFile(await download.path()),
      );
      assert.deepEqual(entries.map(({ key }) => key[1]), ids);
      await open({ q: "totl > 1" });
      await see("No entry has the field totl.");
      await inspect("nothing");
    });

    await step("stored markup stays text, and a picture is shown", async () => {
      await open({ prefix: '["odd"]' });
      await see(MARKUP);
      await inspect("odd");
      await link(/a very long key/).click();
      await inspect("long");
      for (const name of ["dot.png", "logo.svg"]) {
        await openEntry("files", name);
        assert(await page.evaluate("document.querySelector('main img').naturalWidth > 0"), name);
      }
      await inspect("blob");
      await openEntry("files", "page.html");
      await see(MARKUP);
      await Promise.all([page.waitForEvent("download"), link("Download").click()]);
    });

    await step("an edit keeps types, and a bad one keeps what was typed", async () => {
      const { value } = await kv.get<object>(["odd", "types"]);
      await openEntry("odd", "types");
      await inspect("entry");
      await link("Edit").click();
      await edit('"Ada"', "Augusta");
      await button("Save").click();
      await see(/Line 2: expected a value/);
      await inspect("editor");
      await edit("Augusta", '"Augusta"');
      await page.route("**/*", (route) => route.abort(), { times: 1 });
      await button("Save").click();
      await see("cannot be reached");
      await editor.press("Control+Enter");
      await saved();
      assert.deepEqual((await kv.get(["odd", "types"])).value, { ...value, name: "Augusta" });
    });

    await step("an entry follows the app, and a conflict shows both", async () => {
      const key = ["sessions", "s-1"];
      await openEntry(...key);
      await kv.set(key, { name: "Changed by the app" });
      await see("Changed by the app");
      await link("Edit").click();
      await edit("the app", "hand");
      await kv.set(key, { name: "Changed again" }, { expireIn: 600_000 });
      await button("Save").click();
      await see("Changed again");
      await inspect("conflict");
      await button("Save anyway").click();
      await saved();
      const { entry } = await getEntry(key, { kv });
      assert.deepEqual([entry!.value, entry!.expiresAt! > Date.now()], [
        { name: "Changed by hand" },
        true,
      ]);
    });

    await step("an entry is added, and deleting it asks first", async () => {
      await open({ prefix: '["shops"]' });
      await link("Add entry").click();
      await page.getByLabel("Key").fill('["shops", "west"]');
      await editor.fill("{ open: true }");
      await page.getByLabel("Expires").selectOption("days");
      await page.getByLabel("How many").fill("3");
      await inspect("add");
      await button("Save").click();
      await see("in 3 d");
      await button("Delete").click();
      await inspect("delete");
      assert.deepEqual((await kv.get(["shops", "west"])).value, { open: true });
      await button("Yes, delete it").click();
      await see("The entry was deleted.");
      assert.equal((await kv.get(["shops", "west"])).versionstamp, null);
    });

    await step("the queue is live, and its messages can be retried and deleted", async () => {
      await link("Queue").click();
      await link(/^waiting 1$/i).waitFor();
      await kv.enqueue("one more");
      await link(/^waiting 2$/i).waitFor();
      await page.locator("summary").first().click();
      await inspect("queue");
      await link(/^failed 4$/i).click();
      await button("Retry").click();
      await see("1 message retried.");
      await button("Delete all failed").click();
      await inspect("messages");
      await button("Yes, delete them").click();
      await see("3 messages deleted.");
      assert.deepEqual(await countMessages({ kv }), {
        waiting: 3,
        delayed: 3,
        running: 0,
        failed: 0,
      });
    });

    await step("a moment is picked on the chart, and a version is put back", async () => {
      await link("Past").click();
      await inspect("past");
      await link(/: 1 changed/).click();
      await see("You are looking at the past");
      await link(/^orders 240 /).click();
      await link("5").waitFor();
      await link("1").click();
      await see("SPRING");
      await inspect("moment");
      await link("Back to the present").click();
      await link("Edit").waitFor();
      await inspect("versions");
      await page.getByRole("link", { name: "Restore this version" }).last().click();
      await inspect("restore");
      await button("Restore").click();
      await saved();
      assert.deepEqual((await kv.get(["orders", 1])).value, order(1));
      // The field is in the visitor's time zone, and starts at the latest point.
      await link("Past").click();
      await see("Asia/");
      await button("Show the data").click();
      await see("You are looking at the past");
      assert(
        Math.abs(Date.parse(new URL(page.url()).searchParams.get("at")!) - Date.now()) < 600_000,
      );
    });

    await step("a server lists its databases, and a fault gets a plain page", async () => {
      const databases = () => listDatabases(valkey.client);
      const open = () => Promise.reject(new Error("The connection was refused"));
      const site = { token, writable: false, name: valkey.url, databases, open };
      await using server = serve(siteHandler(site));
      await page.goto(`${server.url}?token=${token}`);
      await inspect("databases");
      await link("default").click();
      await see("The connection was refused.");
      await inspect("outage");
      await page.evaluate("document.querySelector('main').append(new Image(9, 9))");
      await assert.rejects(checkAccess(page, "a picture without its text"), /image-alt/);
    });

    await step("a page on another port can neither read nor change anything", async () => {
      const { versionstamp } = await kv.get(["orders", 7]);
      const action = `${url}?view=delete&key=["orders",7]&version=${versionstamp}`;
      const form = `<form method="post" action='${action}'><button>Go</button></form>`;
      await using other = serve(() =>
        new Response(form, { headers: { "content-type": "text/html" } })
      );
      await page.goto(other.url);
      await assert.rejects(page.evaluate(`fetch("${url}", { credentials: "include" })`));
      await button("Go").click();
      await see("came from another site");
      assert.equal((await kv.get(["orders", 7])).versionstamp, versionstamp);
    });

    await step("a billed store is read only when asked, and a search can be stopped", async () => {
      const entries = Array.from(
        { length: 20_000 },
        (_, id): [Deno.KvKey, number] => [["n", id], id],
      );
      await using remote = await startRemoteKv(entries);
      await using billed = await openKv(remote.url);
      await using server = serve(uiHandler(billed, { token }));
      const isIdle = async () => {
        await delay(600);
        const reads = remote.requests.read;
        await delay(1200);
        assert.equal(remote.requests.read, reads);
      };
      await page.goto(`${server.url}?token=${token}`);
      await link("n / 1").click();
      await isIdle();
      assert(remote.requests.read < 6);

      await page.goBack();
      // The store answers the first read of the search, and holds the others back.
      const held: (() => void)[] = [];
      const first = remote.requests.read + 1;
      remote.fault = ({ number }) =>
        number > first ? new Promise<void>((go) => held.push(go)) : undefined;
      await page.getByRole("searchbox").fill("value = 3");
      await page.getByRole("searchbox").press("Enter");
      await link("n / 3").waitFor();
      await see(/Searching: [\d,]+ read/);
      await button("Stop").click();
      await see(/Stopped: [\d,]+ read/);
      await delay(300);
      remote.fault = undefined;
      for (const go of held) go();
      await isIdle();
      assert(remote.requests.read < first + 10);
      if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/stopped.png` });

      await button("Count").click();
      await link(/^n 20,000 /).waitFor();
      await page.goto("about:blank");
    });
  },
);
