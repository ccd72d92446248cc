// The small pieces that pages share. `html` escapes all that is put into it, except other `html`.
import { html } from "hono/html";
import { formatDuration } from "../../formats/text.ts";
import type { Query, Visit } from "../visit.ts";

export type Html = ReturnType<typeof html>;
export type Content = Html | string | number | false | undefined | Content[];

export function notice(kind: "done" | "note" | "error", content: Content): Html {
  const role = kind === "error" ? "alert" : "status";
  return html`<p class="notice ${kind}" role="${role}">${content}</p>`;
}

export function link(content: Content, href: string, isCurrent = false): Html {
  return html`<a href="${href}" aria-current="${isCurrent ? "page" : "false"}">${content}</a>`;
}

/** A word after a dot in its colour. */
export function dotted(word: string, tone: string = word): Html {
  return html`<span class="state ${tone}">${word}</span>`;
}

export function emptyState(title: string, advice: Content): Html {
  return html`
    <div class="empty">
      <h2>${title}</h2>
      <p>${advice}</p>
    </div>
  `;
}

/** In UTC, until the script puts it into the visitor's own time zone. */
export function time(at: number | Date): Html {
  const iso = new Date(at).toJSON();
  if (!iso) return html`the far future`;
  return html`<time datetime="${iso}" data-time="${iso}">${utcText(at)}</time>`;
}

export function utcText(at: number | Date): string {
  return new Date(at).toJSON().replace("T", " ").replace(/\..*/, " UTC");
}

/** As in "in 59 min" and "3 h ago". */
export function fromNow(at: number, now: Date = new Date()): string {
  return at > +now ? `in ${formatDuration(at - +now)}` : `${formatDuration(+now - at)} ago`;
}

/** The names of a table's columns. One that is false is left out. */
export type Headings = (string | false)[];

/** It scrolls sideways where it does not fit. */
export function table(label: string, headings: Headings, rows: Content, kind = ""): Html {
  const cells = headings.map((name) => name !== false && html`<th scope="col">${name}</th>`);
  return html`
    <div class="table ${kind}" role="group" aria-label="${label}" tabindex="0">
      <table>
        <thead>
          <tr>${cells}</tr>
        </thead>
        <tbody>${rows}</tbody>
      </table>
    </div>
  `;
}

export function linkButton(label: string, href: string, kind = ""): Html {
  return html`<a class="button ${kind}" href="${href}">${label}</a>`;
}

/** A GET form replaces the query of its action, so all of that goes into fields. */
export function hiddenFields(params: [string, string][]): Html[] {
  return params.map(([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`);
}

/** A button that leads to a view. */
export function getButton(
  visit: Visit,
  label: string,
  view: string,
  query: Query,
  kind = "",
): Html {
  return html`
    <form method="get">
      ${hiddenFields(visit.params(view, query))}
      <button class="${kind}">${label}</button>
    </form>
  `;
}

/** A button that makes a change. */
export function postButton(label: string, action: string, kind = ""): Html {
  return html`
    <form method="post" action="${action}">
      <button class="${kind}">${label}</button>
    </form>
  `;
}

export function confirmation(question: string, yes: string, action: string, back: string): Html {
  const kind = /delete/.test(yes) ? "danger primary" : "primary";
  return html`
    <section class="card confirm">
      <h2>${question}</h2>
      <div class="actions">${postButton(yes, action, kind)}${linkButton("Cancel", back)}</div>
    </section>
  `;
}

/**
 * Has the script renew the element with this `id` again and again, from the page that its `data-src`
 * names. Where reads are billed, that waits until it is switched on.
 */
export function liveSwitch(visit: Visit, id: string): Content {
  const [every, checked] = visit.isBilled ? [5000, ""] : [1000, "checked"];
  return !visit.point && html`
    <label class="switch">
      <input type="checkbox" autocomplete="off" data-live="${id}" data-every="${every}" ${checked}>
      Live updates
    </label>
  `;
}

/** The text before and after the place where `wrap` puts its content. */
export function around(wrap: (content: Html) => Html): string[] {
  // Stored text cannot hold this, since its angle brackets are escaped.
  return String(wrap(html`<slot></slot>`)).split("<slot></slot>");
}
