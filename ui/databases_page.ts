import { html } from "hono/html";
import { formatCount, formatSize, printable } from "../formats/text.ts";
import { page } from "./html/layout.ts";

import { dotted, emptyState, table } from "./html/parts.ts";
import type { Visit } from "./visit.ts";

const STATUS = { "ok": "OK", "damaged": "Damaged", "newer-format": "Made by a newer kvkit" };

export async function databasesPage(visit: Visit): Promise<Response> {
  const rows = (await visit.site.databases!()).map(({ name, entries, messages, bytes, status }) =>
    html`
      <tr>
        <th scope="row"><a href="${visit.link("data", { db: name })}">${printable(name)}</a></th>
        <td>${formatCount(entries)}</td>
        <td>${formatCount(messages)}</td>
        <td>${bytes !== undefined && formatSize(bytes)}</td>
        <td>${dotted(STATUS[status], status === "ok" ? "done" : "error")}</td>
      </tr>
    `
  );
  const headings = ["Name", "Entries", "Messages", "Size", "Status"];
  const none = "This server has no Deno KV database yet. An app makes one when it calls openKv.";
  const content = html`
    <div class="narrow">
      <h1>Databases</h1>
      ${rows.length > 0 ? table("Databases", headings, rows) : emptyState("No databases", none)}
    </div>
  `;
  return page(visit, { title: "Databases" }, content);
}
