// The changes that a backup has recorded, as a chart on which to pick a moment.
import { html } from "hono/html";
import { formatCount, formatDuration, pluralize } from "../../formats/text.ts";
import { backupHistory, type HistoryStep } from "../../kv/backup/history.ts";
import { chart, roundUp } from "../html/chart.ts";
import { page } from "../html/layout.ts";
import {
  dotted,
  hiddenFields,
  type Html,
  link,
  notice,
  table,
  time,
  utcText,
} from "../html/parts.ts";
import type { Visit } from "../visit.ts";

const KINDS = ["changed", "added", "deleted"] as const;
const SPANS = { "Last 10 minutes": 600_000, "Last hour": 3_600_000, "Last day": 86_400_000 };
const HEADINGS = ["From", "Changed", "Added", "Deleted", "Look"];
const NO_STEPS = "The backup holds nothing of this time.";
const [STEPS, BUSIEST, MOST_NOTES] = [90, 8, 5];

export function pastPage(visit: Visit): Response {
  const [from, to] = [visit.date("from"), visit.date("to")];
  const history = backupHistory(visit.backup, { from, to, steps: STEPS });
  const { steps, gaps, warnings, points } = history;
  const dataAt = (at: number) => {
    const within = Math.max(+history.from, Math.min(at, +history.to));
    return visit.link("data", { at: new Date(within).toJSON() });
  };
  const zoom = (label: string, from?: Date, to?: Date) =>
    link(label, visit.link("past", { from: from?.toJSON(), to: to?.toJSON() }));

  const spans = Object.entries(SPANS).filter(([, ms]) => ms < +history.to - +history.from)
    .map(([label, ms]) => zoom(label, new Date(+history.to - ms)));
  const busiest = steps.filter(totalOf).toSorted((a, b) => totalOf(b) - totalOf(a));
  const rows = busiest.slice(0, BUSIEST).map((step) =>
    html`
      <tr>
        <th scope="row">${time(step.from)}</th>
        ${KINDS.map((kind) => html`<td>${formatCount(step[kind])}</td>`)}
        <td>
          <div class="actions links">
            ${link("Data before", dataAt(+step.from - 1))}
            ${link("Data after", dataAt(+step.to - 1))}
            ${+step.to - +step.from > 1000 && zoom("Zoom in", step.from, new Date(+step.to - 1))}
          </div>
        </td>
      </tr>
    `
  );
  const notes = [
    ...warnings.map(({ at, text }) => html`${time(at)}: ${text}`),
    ...gaps.map(({ from, to }) => html`Nothing was recorded from ${time(from)} to ${time(to)}.`),
  ];
  const covered = html`from ${time(history.from)} to ${time(history.to)}`;
  const content = html`
    <div class="content">
      <div class="title">
        <div>
          <h1>Past</h1>
          <p class="muted">${pluralize(points, "restore point")}, ${covered}</p>
        </div>
        ${momentForm(visit, visit.moment ?? history.to)}
      </div>
      <div class="title">
        <div class="actions links">${KINDS.map((kind) => dotted(kind))}</div>
        <div class="actions links">${spans}${(from || to) && zoom("All")}</div>
      </div>
      ${steps.length > 0 ? bars(steps, dataAt, visit.moment) : notice("note", NO_STEPS)}
      ${notes.slice(-MOST_NOTES).map((note) => notice("note", note))}
      ${rows.length > 0 && [html`<h2>Busiest times</h2>`, table("Busiest times", HEADINGS, rows)]}
    </div>
  `;
  return page(visit, { title: "Past", tab: "past" }, content);
}

function momentForm(visit: Visit, start: Date): Html {
  // The field has whole seconds, and must not name a time before the point that it stands for.
  const value = new Date(Math.ceil(+start / 1000) * 1000).toJSON().slice(0, 19);
  return html`
    <form method="get" class="actions">
      ${hiddenFields(visit.params("data", { at: undefined }))}
      <label for="at">Moment (<span id="zone">UTC</span>)</label>
      <input type="datetime-local" id="at" name="at" step="1" required value="${value}">
      <button class="primary">Show the data</button>
    </form>
  `;
}

function totalOf({ added, changed, deleted }: HistoryStep): number {
  return added + changed + deleted;
}

function bars(steps: HistoryStep[], dataAt: (at: number) => string, moment?: Date): Html {
  const top = roundUp(Math.max(...steps.map(totalOf)));
  const width = Math.min(0.76, steps.length / 30);
  const links = steps.map((step, index) => {
    const x = index + (1 - width) / 2;
    let y = 100;
    const stack = KINDS.filter((kind) => step[kind] > 0).map((kind) => {
      // One change must still be seen beside a million.
      const height = Math.max(1, 100 * step[kind] / top);
      y -= height;
      return html`
        <rect class="${kind}" x="${x}" y="${y}" width="${width}"
          height="${height}" />
      `;
    });
    const { from, to } = step;
    const counts = `: ${KINDS.map((kind) => `${formatCount(step[kind])} ${kind}`).join(", ")}`;
    const isShown = moment && moment >= from && moment < to;
    return html`
      <a href="${dataAt(+to - 1)}" aria-current="${isShown ? "time" : "false"}">
        <title data-time="${from.toJSON()}" data-rest="${counts}">${utcText(from) + counts}</title>
        <rect x="${index}" width="1" height="100" />
        ${stack}
      </a>
    `;
  });
  const plot = html`
    <svg class="bars" viewBox="0 0 ${steps.length} 100" preserveAspectRatio="none" role="group"
      aria-label="Chart of the changes over time">${links}</svg>
  `;
  const length = formatDuration(+steps[0].to - +steps[0].from);
  return html`
    ${chart(plot, top, [time(steps[0].from), time(steps.at(-1)!.to)])}
    <p class="hint">Each bar is ${length}. Pick one to see the data as it was at its end.</p>
  `;
}
