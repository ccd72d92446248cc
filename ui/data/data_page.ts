import { html } from "hono/html";
import { BlobKeys } from "../../kv/blob/layout.ts";
import type { KvSelector, ValueOrBlob } from "../../kv/mod.ts";
import { findEntries } from "../../kv/search/find_entries.ts";
import { listPage, PAGE_SIZE, pager, type Reading } from "../html/list_page.ts";
import { emptyState, type Html, linkButton, notice } from "../html/parts.ts";
import { Search } from "../search.ts";
import { breadcrumbs, keyText } from "../values/show.ts";
import type { Query, Visit } from "../visit.ts";
import { entryColumns } from "./entry_columns.ts";
import { prefixTree } from "./tree.ts";

const EXAMPLES = 'any text, total > 500 and paid = false, or ["shop", "*", "orders"]';

/** A page starts at the key `from`, ends before the key `before`, or is the `last`. */
export function dataPage(visit: Visit): Promise<Response> {
  const prefix = visit.key("prefix") ?? [];
  const [from, before] = [visit.key("from"), visit.key("before")];
  const reverse = before !== undefined || visit.text("last") !== undefined;
  const search = new Search(visit);

  const link = (query?: Query, view = "data") =>
    visit.link(view, { prefix, q: search.text, ...query });
  /** The first keys of this page and of the next, and whether there is an earlier one. */
  let [first, next, hasEarlier] = [from, before, from !== undefined];

  async function read(add: (entries: ValueOrBlob[]) => void, reading: Reading) {
    const exclude: KvSelector[] = [];
    if (from) exclude.push({ prefix: [], end: from });
    if (before) exclude.push({ prefix: [], start: before });
    const options = { ...visit.access, ...reading, exclude, reverse, filter: search.filter };
    const all: ValueOrBlob[] = [];
    const limit = PAGE_SIZE + 1;
    for await (const found of findEntries(search.selectorUnder(prefix), { ...options, limit })) {
      if (!reverse) add(found.slice(0, PAGE_SIZE - all.length));
      all.push(...found);
    }
    const [beyond] = all.splice(PAGE_SIZE);
    if (!reverse) return void (next = beyond && placeOf(beyond));
    add(all.reverse());
    [first, hasEarlier] = [all[0] && placeOf(all[0]), beyond !== undefined];
  }

  function nothing(): Html {
    if (from || before) {
      return emptyState("No more entries", html`<a href="${link()}">Go to the first page</a>.`);
    }
    const clear = html`Change the search, or <a href="${link({ q: undefined })}">clear it</a>.`;
    if (search.text) return emptyState("Nothing matches", clear);
    const why = prefix.length > 0 ? "No key begins with this prefix." : "This database is empty.";
    return emptyState("No entries", why);
  }

  function pages(shown: number): Html {
    const count = `${shown} ${shown === 1 ? "entry" : "entries"}`;
    return pager(next || hasEarlier ? `${count} on this page` : count, {
      First: hasEarlier ? link() : undefined,
      Previous: hasEarlier ? link({ before: first }) : undefined,
      Next: next && link({ from: next }),
      Last: next && link({ last: 1 }),
    });
  }

  const frame = (results: Html, entries: ValueOrBlob[]) =>
    html`
      <div class="split">
        ${prefixTree(visit, prefix, entries, !search.text && !next && !hasEarlier)}
        <section class="content">
          ${visit.text("done") === "deleted" && notice("done", "The entry was deleted.")}
          <div class="title">
            ${breadcrumbs(visit, prefix)}
            <div class="actions">
              ${linkButton("Download CSV", link({ format: "csv" }, "download"))}
              ${linkButton("Download JSON", link({ format: "json" }, "download"))}
              ${visit.canWrite &&
                linkButton("Add entry", visit.link("edit", { prefix }), "primary")}
            </div>
          </div>
          ${search.form(visit, "data", { prefix }, EXAMPLES)}
          ${results}
        </section>
      </div>
    `;

  return listPage(visit, {
    heading: { title: keyText(prefix) || "Data", tab: "data" },
    search,
    read,
    frame,
    columns: (entries) => entryColumns(visit, prefix, entries, search.fields),
    end: (shown) => [search.warnings("entry"), shown > 0 ? pages(shown) : nothing()],
  });
}

/** A blob is listed where its head lies, which is below its own key. */
function placeOf({ kind, key }: ValueOrBlob): Deno.KvKey {
  return kind === "value" ? key : new BlobKeys(key).head;
}
