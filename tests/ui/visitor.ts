import assert from "node:assert/strict";
import { uiHandler } from "@scope/kvkit/ui";

export const TOKEN = "a-token-for-tests";
export const BASE = "http://localhost/admin/kv";

const ENTITIES = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&amp;": "&" };
const unescape = (text: string) =>
  text.replace(/&[#\w]+;/g, (entity) => ENTITIES[entity as keyof typeof ENTITIES]);
const textOf = (markup: string) =>
  unescape(markup.replace(/<[^>]*>/g, " ")).replace(/\s+/g, " ").trim();
const attribute = (tag: string, name: string) =>
  unescape(new RegExp(`\\s${name}="([^"]*)"`).exec(tag)?.[1] ?? "");

/** Follows links and sends forms, as a browser without scripts does. */
export function visitor(kv: Deno.Kv, options: { writable?: boolean; backup?: string } = {}) {
  const handler = uiHandler(kv, { token: TOKEN, ...options });
  const send = (query: string, init: RequestInit = {}) => {
    const headers = { authorization: `Bearer ${TOKEN}`, ...init.headers };
    return handler(new Request(new URL(query, BASE), { ...init, headers }));
  };

  async function open(query: string | Record<string, string> = "", init?: RequestInit) {
    let response = await send(
      typeof query === "string" ? query : `?${new URLSearchParams(query)}`,
      init,
    );
    if (response.status === 303) response = await send(response.headers.get("location")!);
    const html = await response.text();
    const links = Array.from(html.matchAll(/(<a\s[^>]*>)([^]*?)<\/a>/g), ([, tag, label]) => ({
      label: textOf(label),
      href: attribute(tag, "href"),
    }));
    const formOf = (button: string) => {
      const form = html.match(/<form[^]*?<\/form>/g)
        ?.find((form) => textOf(/<button[^]*?<\/button>/.exec(form)![0]) === button);
      assert(form, `No button "${button}" in: ${textOf(html)}`);
      const fields = Array.from(form.matchAll(/<input[^>]*>|(<textarea[^>]*>)([^]*?)<\/textarea>/g))
        .map((
          [tag, area, text],
        ) => [attribute(area ?? tag, "name"), area ? unescape(text) : attribute(tag, "value")]);
      return { tag: /<form[^>]*>/.exec(form)![0], fields: Object.fromEntries(fields) };
    };
    const page = {
      html,
      links,
      status: response.status,
      headers: response.headers,
      text: textOf(html),
      /** The first cell of each row. */
      keys: Array.from(
        html.matchAll(/<th scope="row"[^>]*>([^]*?)<\/th>/g),
        ([, cell]) => textOf(cell),
      ),
      fields: (button: string): Record<string, string> => formOf(button).fields,
      href(label: string | RegExp, index = 0): string {
        const found = links.filter((link) =>
          link.label === label || (label instanceof RegExp && label.test(link.label))
        );
        assert(found.at(index), `No link ${label} in: ${textOf(html)}`);
        return found.at(index)!.href;
      },
      follow: (label: string | RegExp, index?: number) => open(page.href(label, index)),
      press(button: string, changes: Record<string, string> = {}) {
        const { tag, fields } = formOf(button);
        const body = new URLSearchParams({ ...fields, ...changes });
        if (attribute(tag, "method") === "get") return open(`?${body}`);
        return open(attribute(tag, "action"), { method: "POST", body });
      },
    };
    return page;
  }

  const entry = (key: unknown[]) => open({ view: "entry", key: JSON.stringify(key) });
  return { handler, send, open, entry };
}
