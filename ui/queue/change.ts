// Retries or deletes one message, or all of a state that match a search.
import { html } from "hono/html";
import { pluralize } from "../../formats/text.ts";
import { countMessages, deleteMessages, type QueueMessage, retryMessages } from "../../kv/mod.ts";
import { page } from "../html/layout.ts";

import { confirmation, table } from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { Search } from "../search.ts";
import { inTime, type Visit } from "../visit.ts";
import { hasQueue, messageBatches, NO_QUEUE, stateOf } from "./messages.ts";
import { canRetry, MESSAGE_HEADINGS, messageRow } from "./queue_page.ts";

const MOST_SHOWN = 10;
/** Seconds for a change to a whole state, which may have millions of messages. */
const LONG_TIMEOUT = 120;

export async function confirmChange(visit: Visit): Promise<Response> {
  const { action, id, state, filter, view } = readChange(visit);
  const shown: QueueMessage[] = [];
  let count = 0;
  for await (const message of chosen(visit)) {
    if (++count <= MOST_SHOWN) shown.push(message);
    if (id || (!filter && count === MOST_SHOWN)) break;
  }
  if (!id && !filter) count = (await inTime(() => countMessages({ kv: visit.kv })))[state!];
  if (count === 0) throw new Problem(404, `There is no such message to ${action} any more.`);
  const what = id ? "this message" : pluralize(count, `${state} message`);
  const question = `${action === "retry" ? "Retry" : "Delete"} ${what}?`;
  const yes = `Yes, ${action} ${count === 1 ? "it" : "them"}`;
  const address = visit.link("messages", { ...view, id, action });
  const more = count - shown.length;
  const content = html`
    <div class="content">
      <h1>Queue</h1>
      ${confirmation(question, yes, address, visit.link("queue", view))}
      ${table("Messages", MESSAGE_HEADINGS, shown.map((message) => messageRow(visit, message)))}
      ${more > 0 && html`<p class="muted">And ${pluralize(more, "more message")}.</p>`}
    </div>
  `;
  return page(visit, { title: question, tab: "queue" }, content);
}

export async function changeMessages(visit: Visit): Promise<Response> {
  const { action, id, state, filter, view } = readChange(visit);
  const which = id ? [id] : filter ? await Array.fromAsync(chosen(visit), ({ id }) => id) : state!;
  const change = action === "retry" ? retryMessages : deleteMessages;
  const count = await inTime(() => change(which, { kv: visit.kv }), id ? undefined : LONG_TIMEOUT);
  return visit.redirect("queue", { ...view, [action === "retry" ? "retried" : "deleted"]: count });
}

function readChange(visit: Visit) {
  if (!hasQueue(visit)) throw new Problem(404, NO_QUEUE);
  const [action, id, state] = [visit.text("action"), visit.text("id"), stateOf(visit)];
  const { text: q, filter, problem } = new Search(visit, { takesPattern: false });
  if (problem) throw problem;
  const isSound = action === "delete" ? id || state : action === "retry" && (id || canRetry(state));
  if (!isSound) {
    throw new Problem(400, "Choose messages to delete, or failed or delayed ones to retry.");
  }
  return { action, id, state, filter, view: { state, q, skip: visit.number("skip") || undefined } };
}

async function* chosen(visit: Visit): AsyncGenerator<QueueMessage, void> {
  const { id, filter } = readChange(visit);
  for await (const batch of messageBatches(visit)) {
    yield* batch.filter((message) =>
      id ? message.id === id : filter?.matchesMessage(message) ?? true
    );
  }
}
