import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { type Browser, chromium, type Page } from "playwright-core";

/** Starts the browser that CHROMIUM names, or `chromium` on the PATH. It talks only to our pages. */
export function startChromium(): Promise<Browser> {
  const onPath = Deno.env.get("PATH")!.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = Deno.env.get("CHROMIUM") ?? onPath.find((path) => existsSync(path));
  if (!executablePath) throw new Error("Install Chromium (apt install chromium), or set CHROMIUM");
  return chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
}

/** Fails on any violation of axe-core's rules, and if the page scrolls sideways. */
export async function checkAccess(page: Page, label: string): Promise<void> {
  const violations = await page.evaluate(`(async () => {
    if (!globalThis.axe) { ${axe.source} }
    const { violations } = await axe.run({ resultTypes: ["violations"] });
    return violations.map(({ id, nodes }) => id + ": " + nodes[0].html + nodes[0].failureSummary).join();
  })()`);
  assert(!violations, `${label}\n${violations}`);
  const overflow = await page.evaluate("document.documentElement.scrollWidth - innerWidth");
  assert(Number(overflow) <= 0, `${label} is ${overflow} pixels too wide`);
}
