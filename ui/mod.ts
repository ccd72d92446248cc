/**
 * The page of `kvkit ui` as a fetch handler: see, search and mend a Deno KV database and its queue
 * in the browser.
 *
 * @module
 */
import { checkFields } from "../core/arguments.ts";
import { isStore } from "../kv/bulk/options.ts";
import { siteHandler } from "./routes.ts";

/** Options of {@linkcode uiHandler}. */
export interface UiOptions {
  /** What a visitor must bring, once, as `?token=`. Make it long and random. */
  token: string;
  /**
   * Lets visitors add, edit and delete entries, and retry and delete messages.
   * @default {false}
   */
  writable?: boolean;
  /** The path of a backup of this database, whose past the page then shows. */
  backup?: string;
}

/**
 * Serves the page for `kv`, which it never closes. Every view is in the query string, so the handler
 * works at any path, whether or not a router strips that path. A script can send the token as
 * `Authorization: Bearer`.
 *
 * @throws {TypeError} Without a store or a token.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { uiHandler } from "@scope/kvkit/ui";
 *
 * await using kv = await tempKv([[["user", 1], { name: "Ada" }]]);
 * const token = crypto.randomUUID();
 * const ui = uiHandler(kv, { token });
 *
 * const headers = { authorization: `Bearer ${token}` };
 * const page = await ui(new Request("http://localhost/admin/kv", { headers }));
 * assert.match(await page.text(), /Ada/);
 * ```
 */
export function uiHandler(
  kv: Deno.Kv,
  options: UiOptions,
): (request: Request) => Promise<Response> {
  if (!isStore(kv)) throw new TypeError("uiHandler takes an open Deno.Kv");
  const { token, writable = false, backup } = options ?? {};
  if (typeof token !== "string" || token.trim() === "") {
    throw new TypeError("uiHandler needs a token: text that is hard to guess");
  }
  checkFields(options, ["token", "writable", "backup"], "option");
  if (typeof writable !== "boolean") throw new TypeError("writable must be true or false");
  if (backup !== undefined && (typeof backup !== "string" || backup === "")) {
    throw new TypeError("backup must be the path of a backup file");
  }
  return siteHandler({ token, writable, backup, open: () => Promise.resolve(kv) });
}
