import { html } from "hono/html";
import { formatCount } from "../../formats/text.ts";
import type { Content, Html } from "./parts.ts";

/** The axes around a plot whose height stands for `top`. */
export function chart(plot: Html, top: number, times: Content[]): Html {
  const labels = (all: Content[]) => all.map((label) => html`<span>${label}</span>`);
  return html`
    <div class="card chart">
      <div class="y-axis" aria-hidden="true">${labels([top, top / 2, 0].map(formatCount))}</div>
      <div class="plot">${plot}</div>
      <div class="x-axis">${labels(times)}</div>
    </div>
  `;
}

/** The next round number whose half is whole. */
export function roundUp(count: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, count)));
  return [2, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= count)!;
}
