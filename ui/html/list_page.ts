import { html } from "hono/html";

import { formatCount } from "../../formats/text.ts";
import type { Progress } from "../../kv/mod.ts";
import { Problem } from "../problem.ts";
import type { Search } from "../search.ts";
import { endsSoon, stream } from "../stream.ts";
import type { Visit } from "../visit.ts";
import { type Heading, layout, page } from "./layout.ts";
import { around, type Content, type Headings, type Html, notice, table } from "./parts.ts";

export const PAGE_SIZE = 50;

export interface Reading {
  signal: AbortSignal;
  onProgress(progress: Pick<Progress, "done">): void;
}

export interface Columns<Item> {
  headings: Headings;
  row(item: Item): Html;
}

/** One page of entries or messages. */
export interface List<Item> {
  heading: Heading;
  search: Search;
  /** Gives the page's items to `add`, in order. */
  read(add: (items: Item[]) => void, reading: Reading): Promise<void>;
  /** These two are given the items that were found first. */
  frame(results: Html, first: Item[]): Html;
  columns(first: Item[]): Columns<Item>;
  /** Below the table, or in its place if `shown` is 0. */
  end(shown: number): Content;
}

/**
 * A search that takes long is sent as it goes, with its progress. So it needs no state here, a
 * script gets its whole result from one request, and to stop loading the page stops the search.
 */
export async function listPage<Item>(visit: Visit, list: List<Item>): Promise<Response> {
  const { heading, search: { filter, problem } } = list;
  if (problem) return page(visit, heading, list.frame(notice("error", problem.message), []), 400);
  const waiting: Item[] = [];
  let [pageEnd, tableEnd, shown, read] = ["", "", 0, 0];
  let columns: Columns<Item> | undefined;

  /** What has not been sent yet: the top of the page, that of the table, and rows. */
  function unsent(above?: Html): string {
    let [pageTop, tableTop] = ["", ""];
    if (!pageEnd) {
      const frame = (results: Html) => list.frame(html`${above}${results}`, waiting);
      [pageTop, pageEnd] = around((results) => layout(visit, heading, frame(results)));
    }
    if (!columns && waiting.length > 0) {
      const { headings } = columns = list.columns(waiting);
      [tableTop, tableEnd] = around((rows) => table(heading.title, headings, rows));
    }
    shown += waiting.length;
    return pageTop + tableTop + waiting.splice(0).map((item) => columns!.row(item)).join("");
  }

  return await stream(visit, async function* (signal) {
    const onProgress = ({ done }: Pick<Progress, "done">) => void (read = done);
    const reading = list.read((items) => waiting.push(...items), { signal, onProgress });
    while (!await endsSoon(reading)) {
      // Until the store has answered, the status is not known.
      if (!filter || read === 0) continue;
      const progress = `${formatCount(read)} read`;
      yield unsent(progressBar(progress)) + html`<template data-read="${progress}"></template>`;
    }
    const failure = await reading.catch((error) => {
      if (pageEnd) return notice("error", `The search broke off. ${Problem.from(error).message}`);
      throw error;
    });
    const rows = unsent();
    return rows + tableEnd + html`<div class="list-end">${failure || list.end(shown)}</div>` +
      pageEnd;
  });
}

/** A link that is undefined is shown, and cannot be followed. */
export function pager(summary: string, links: Record<string, string | undefined>): Html {
  const buttons = Object.entries(links).map(([label, href]) =>
    href
      ? html`<a class="button" href="${href}">${label}</a>`
      : html`<span class="button" aria-disabled="true">${label}</span>`
  );
  return html`
    <nav class="pager" aria-label="Pages">
      <span class="muted">${summary}</span>${Object.values(links).some(Boolean) && buttons}
    </nav>
  `;
}

function progressBar(progress: string): Html {
  return html`
    <p class="notice progress" role="status">
      <span id="progress">Searching: ${progress}</span>
      <button type="button" id="stop">Stop</button>
    </p>
  `;
}
