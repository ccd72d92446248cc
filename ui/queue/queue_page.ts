import { html } from "hono/html";
import { formatCount, pluralize } from "../../formats/text.ts";
import type { MessageState, QueueMessage } from "../../kv/mod.ts";
import { page } from "../html/layout.ts";
import { listPage, PAGE_SIZE, pager, type Reading } from "../html/list_page.ts";
import {
  type Content,
  dotted,
  emptyState,
  fromNow,
  getButton,
  type Html,
  liveSwitch,
  notice,
  postButton,
  time,
} from "../html/parts.ts";
import { Search } from "../search.ts";
import { valueTable } from "../values/fields.ts";
import { preview, printableLines } from "../values/show.ts";
import type { Visit } from "../visit.ts";
import { countsPanel, sample } from "./counts.ts";
import { hasQueue, messageBatches, NO_QUEUE, stateOf } from "./messages.ts";

const HEADING = { title: "Queue", tab: "queue" } as const;
const TIME_IS = { waiting: "due", delayed: "due", running: "lease ends", failed: "failed" };

export const MESSAGE_HEADINGS: string[] = ["State", "Message", "Time", "Failures", "Last error"];

export async function queuePage(visit: Visit): Promise<Response> {
  if (!hasQueue(visit)) {
    const content = html`
      <div class="content">
        <h1>Queue</h1>
        ${emptyState("This store shows no queue", NO_QUEUE)}
      </div>
    `;
    return page(visit, HEADING, content);
  }
  const state = stateOf(visit);
  const skip = visit.number("skip") ?? 0;
  const search = new Search(visit, { takesPattern: false });
  const view = { state, q: search.text };
  const link = (skip: number) =>
    visit.link("queue", { ...view, skip: skip > 0 ? skip : undefined });
  const samples = await sample(visit);
  let matches = 0;

  async function read(add: (messages: QueueMessage[]) => void, { signal, onProgress }: Reading) {
    let done = 0;
    for await (const batch of messageBatches(visit)) {
      const found = batch.filter((message) => search.filter?.matchesMessage(message) ?? true);
      add(found.slice(...[skip, skip + PAGE_SIZE].map((place) => Math.max(0, place - matches))));
      onProgress({ done: done += batch.length });
      if ((matches += found.length) > skip + PAGE_SIZE || signal.aborted) return;
    }
  }

  function actions({ id, state }: QueueMessage): Html {
    const query = (action: string) => ({ ...view, skip, id, action });
    return html`
      <td>
        <div class="actions">
          ${canRetry(state) && postButton("Retry", visit.link("messages", query("retry")), "small")}
          ${getButton(visit, "Delete", "messages", query("delete"), "small danger")}
        </div>
      </td>
    `;
  }

  function nothing(): Html {
    const first = html`<a href="${link(0)}">Go to the first page</a>.`;
    if (skip > 0) return emptyState("No more messages", first);
    if (search.text) return emptyState("Nothing matches", "No value or error here has that.");
    return emptyState(`No ${state ?? ""} messages`, "A message leaves once it has been handled.");
  }

  const pages = (shown: number) =>
    pager(`Messages ${formatCount(skip + 1)} to ${formatCount(skip + shown)}`, {
      Previous: skip > 0 ? link(skip - PAGE_SIZE) : undefined,
      Next: matches > skip + PAGE_SIZE ? link(skip + PAGE_SIZE) : undefined,
    });
  const changed = ["retried", "deleted"].map((verb) => {
    const count = visit.number(verb);
    if (count === 0) return notice("note", `No message was ${verb}: the queue had moved on.`);
    return count && notice("done", `${pluralize(count, "message")} ${verb}.`);
  });
  const all = `all ${search.text ? "matching" : state}`;
  const forAll = visit.canWrite && state && samples.at(-1)![state] > 0 && [
    canRetry(state) && getButton(visit, `Retry ${all}`, "messages", { ...view, action: "retry" }),
    getButton(visit, `Delete ${all}`, "messages", { ...view, action: "delete" }, "danger"),
  ];
  const frame = (results: Html) =>
    html`
      <div class="content">
        ${changed}
        <div class="title">
          <h1>Queue</h1>
          ${liveSwitch(visit, "counts")}
        </div>
        ${countsPanel(visit, samples)}
        <div class="title">
          ${search.form(visit, "queue", { state }, "any text, an error, or kind = invoice")}
          ${forAll && html`<div class="actions">${forAll}</div>`}
        </div>
        ${results}
      </div>
    `;

  return await listPage(visit, {
    heading: HEADING,
    search,
    read,
    frame,
    columns: () => ({
      headings: [...MESSAGE_HEADINGS, visit.canWrite && "Actions"],
      row: (message) => messageRow(visit, message, visit.canWrite && actions(message)),
    }),
    end: (shown) => [search.warnings("message"), shown > 0 ? pages(shown) : nothing()],
  });
}

export function canRetry(state?: MessageState): boolean {
  return state === "failed" || state === "delayed";
}

export function messageRow(visit: Visit, message: QueueMessage, actions?: Content): Html {
  const { id, state, value, dueAt, failures, error = "" } = message;
  return html`
    <tr>
      <td>${dotted(state)}</td>
      <td class="message">
        <details>
          <summary>${preview(value)}</summary>
          ${valueTable(value, "Message")}
          <p class="hint">Id: <code>${id}</code></p>
        </details>
      </td>
      <td>
        ${TIME_IS[state]} ${fromNow(dueAt, visit.moment)}
        <p class="hint">${time(dueAt)}</p>
      </td>
      <td>${failures}</td>
      <td class="whole failure">${printableLines(error)}</td>
      ${actions}
    </tr>
  `;
}
