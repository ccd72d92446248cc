import { html, raw } from "hono/html";
import { printable, shorten } from "../../formats/text.ts";
import { LONG_GAP_MS } from "../../kv/backup/history.ts";
import { ICON, STYLE } from "../assets/style.ts";
import type { Problem } from "../problem.ts";
import { HTML_TYPE } from "../stream.ts";
import type { Visit } from "../visit.ts";
import { type Content, type Html, link, linkButton, notice, time } from "./parts.ts";

export interface Heading {
  title: string;
  tab?: "data" | "queue" | "past";
}

export function page(visit: Visit, heading: Heading, content: Content, status = 200): Response {
  return new Response(String(layout(visit, heading, content)), { status, headers: HTML_TYPE });
}

export function layout(visit: Visit, { title, tab }: Heading, content: Content): Html {
  const { site, database, canWrite } = visit;
  const tabs = { data: "Data", queue: "Queue", ...site.backup && { past: "Past" } };
  const links = Object.entries(tabs).map(([view, name]) =>
    link(name, visit.link(view), view === tab)
  );
  const store = [
    database ? link("Databases", "?view=data") : site.name,
    database && html`
      / <b>${printable(database)}</b>
    `,
  ];
  const mode = canWrite ? "Writable" : "Read-only";
  // The script is not deferred, since it must run while a search is still arriving.
  const assets = html`
    <link rel="stylesheet" href="?view=style">
    <script src="?view=script"></script>
  `;
  const body = html`
    <header>
      <a class="skip" href="#main">Skip to the content</a>
      <a class="brand" href="?view=data"><img src="${ICON}" alt="" width="20">kvkit</a>
      ${(database || !site.databases) && html`<nav aria-label="Views">${links}</nav>`}
      <span class="store">${store}</span>
      <span class="badge ${canWrite && "writable"}">${mode}</span>
    </header>
    ${momentBanner(visit, tab)}
    <main id="main">${content}</main>
  `;
  return document(title, assets, body);
}

function momentBanner(visit: Visit, tab = "data"): Content {
  const { moment, point } = visit;
  if (!moment || !point) return false;
  const [key, prefix] = [visit.text("key"), visit.text("prefix")];
  const now = visit.link(key ? "entry" : tab, { at: undefined, key, prefix });
  const gap = +moment - +point.checkedAt > LONG_GAP_MS &&
    html`Nothing was recorded between ${time(point.checkedAt)} and then.`;
  return html`
    <aside class="moment" aria-label="Moment">
      <span>You are looking at the past: <b>${time(moment)}</b>. ${gap}</span>
      ${tab !== "past" && link("Pick another moment", visit.link("past"))}
      ${link("Back to the present", now)}
    </aside>
  `;
}

export function problemPage(visit: Visit, { status, title, message }: Problem): Response {
  const explanation = html`<h1>${title}</h1>${notice("error", message)}`;
  if (status === 401 || (status === 403 && !visit.kv)) {
    // A stranger learns nothing about the store, not even its name.
    const form = html`
      <form method="get" class="fields">
        <label>Token <input type="password" name="token" autocomplete="off" required></label>
        <div class="actions"><button class="primary">Open</button></div>
      </form>
    `;
    const body = html`
      <main>
        <div class="dialog">${explanation}${status === 401 && form}</div>
      </main>
    `;
    const style = raw(`<style>${STYLE}</style>`);
    return new Response(String(document(title, style, body)), { status, headers: HTML_TYPE });
  }
  const canRetry = status === 503 && visit.request.method === "GET";
  const way = canRetry
    ? linkButton("Try again", new URL(visit.request.url).search || "?", "primary")
    : linkButton("Show the data", visit.link("data"));
  const content = html`<div class="dialog">${explanation}<div class="actions">${way}</div></div>`;
  return page(visit, { title }, content, status);
}

function document(title: string, assets: Html, body: Html): Html {
  const head = html`
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${shorten(printable(title), 80)} · kvkit</title>
    <link rel="icon" href="${ICON}">
    ${assets}
  `;
  return html`
    <!DOCTYPE html>
    <html lang="en">
      <head>${head}</head>
      <body>${body}</body>
    </html>
  `;
}
