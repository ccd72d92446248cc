// The counts of a queue, and their chart. It shows what pages have seen, so nothing polls by itself.
import { html } from "hono/html";
import { formatCount, formatDuration } from "../../formats/text.ts";
import { MESSAGE_STATES } from "../../kv/database/queue.ts";
import { countMessages, type MessageCounts } from "../../kv/mod.ts";
import { chart, roundUp } from "../html/chart.ts";
import { page } from "../html/layout.ts";
import { dotted, type Html, link } from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { inTime, type Visit } from "../visit.ts";
import { hasQueue, NO_QUEUE, stateOf } from "./messages.ts";

const [SHORTEST_MS, LONGEST_MS] = [30_000, 600_000];
/** Samples that are closer than this count as one, and a line breaks where they are far apart. */
const [CLOSE_MS, FAR_MS] = [500, 15_000];

type Sample = MessageCounts & { at: number };

const history = new WeakMap<Deno.Kv, Sample[]>();

export async function countsPage(visit: Visit): Promise<Response> {
  if (!hasQueue(visit)) throw new Problem(404, NO_QUEUE);
  return page(visit, { title: "Queue", tab: "queue" }, countsPanel(visit, await sample(visit)));
}

/** Counts the messages, and gives that after the counts of the last minutes. */
export async function sample({ kv }: Visit): Promise<Sample[]> {
  const now = { ...await inTime(() => countMessages({ kv })), at: Date.now() };
  const earlier = (history.get(kv) ?? []).filter(({ at }) => at > now.at - LONGEST_MS);
  if (earlier.length > 1 && now.at - earlier.at(-2)!.at < CLOSE_MS) earlier.pop();
  history.set(kv, [...earlier, now]);
  return [...earlier, now];
}

export function countsPanel(visit: Visit, samples: Sample[]): Html {
  const now = samples.at(-1)!;
  const [chosen, q] = [stateOf(visit), visit.text("q")];
  const total = MESSAGE_STATES.reduce((sum, state) => sum + now[state], 0);
  const tiles = [undefined, ...MESSAGE_STATES].map((state) => {
    const count = html`
      <b>${formatCount(state ? now[state] : total)}</b>
    `;
    return link(
      [dotted(state ?? "all"), count],
      visit.link("queue", { state, q }),
      state === chosen,
    );
  });
  return html`
    <div id="counts" data-src="${visit.link("counts", { state: chosen, q })}">
      <nav class="tiles" aria-label="States">${tiles}</nav>
      ${!visit.point && lines(samples)}
    </div>
  `;
}

function lines(samples: Sample[]): Html {
  const end = samples.at(-1)!.at;
  const span = Math.max(SHORTEST_MS, end - samples[0].at);
  const top = roundUp(
    Math.max(...samples.flatMap((one) => MESSAGE_STATES.map((state) => one[state]))),
  );
  const paths = MESSAGE_STATES.map((state) => {
    const steps = samples.map(({ at, [state]: count }, index) => {
      const point = [(end - at) / span, count / top].map((share) => (100 - 100 * share).toFixed(2));
      // A line of no length shows as a dot.
      return at - samples[index - 1]?.at < FAR_MS ? `L${point}` : `M${point}h0`;
    });
    return html`<path class="${state}" d="${steps.join("")}"></path>`;
  });
  const plot = html`
    <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img"
      aria-label="Chart of the messages in each state over time">${paths}</svg>
  `;
  return chart(plot, top, [`${formatDuration(span)} ago`, "now"]);
}
