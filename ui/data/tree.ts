// The tree of prefixes. A page never waits for it: the script fetches the counts afterwards.
import { html } from "hono/html";

import { monotonicNow } from "../../core/timers.ts";
import { toKeyJson } from "../../formats/key_json.ts";
import { formatCount, formatSize } from "../../formats/text.ts";
import { countPrefixes, type PrefixCount, type ValueOrBlob } from "../../kv/mod.ts";
import { layout } from "../html/layout.ts";
import { hiddenFields, type Html, link, notice } from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { endsSoon, stream } from "../stream.ts";
import { preview } from "../values/show.ts";
import type { Site, Visit } from "../visit.ts";

const MOST_SHOWN = 100;
const MOST_KEPT = 200;
/** A slow count is reused for this many times as long as it took, which bounds the load. */
const [SLOW_MS, REUSE] = [300, 50];

const BILLED = "Counting reads every entry under the open prefix, which this store may bill.";

/** A prefix, with its counts if they are known. */
type Branch = Pick<PrefixCount, "prefix"> & Partial<PrefixCount>;

/** By site, and then by database, moment and prefix. */
const counted = new WeakMap<Site, Map<string, { counts: PrefixCount; staleAt: number }>>();

/** `entries` are those on the page. If they are all that `prefix` has, counting costs no more. */
export function prefixTree(
  visit: Visit,
  prefix: Deno.KvKey,
  entries: ValueOrBlob[],
  isAll: boolean,
): Html {
  const isDue = levelsOf(visit, prefix).some((level) => isStale(visit, level));
  return draw(visit, prefix, entries, visit.isBilled ? isAll : isDue);
}

export function treePage(visit: Visit): Promise<Response> {
  const prefix = visit.key("prefix") ?? [];
  const due = levelsOf(visit, prefix).filter((level) =>
    visit.isBilled || visit.text("again") || isStale(visit, level)
  );
  return stream(visit, async function* (signal) {
    const counting = (async () => {
      for (const level of due) await count(visit, level, signal);
    })().then(
      () => draw(visit, prefix),
      (error) => draw(visit, prefix, [], false, Problem.from(error)),
    );
    // Once the response has begun, a visitor who leaves cancels it, and so the counting.
    if (!await endsSoon(counting)) yield "\n";
    return String(layout(visit, { title: "Prefixes", tab: "data" }, await counting));
  });
}

export function forgetCounts({ site }: Visit): void {
  for (const kept of counted.get(site)?.values() ?? []) kept.staleAt = 0;
}

/** Each prefix on the way to `prefix`. Where reads are billed, only what was asked for is counted. */
function levelsOf(visit: Visit, prefix: Deno.KvKey): Deno.KvKey[] {
  return visit.isBilled
    ? [prefix]
    : [...prefix.map((_, length) => prefix.slice(0, length)), prefix];
}

function idOf({ database, point, moment = point?.at }: Visit, prefix: Deno.KvKey): string {
  return JSON.stringify([database, moment, toKeyJson(prefix)]);
}

function recall(visit: Visit, prefix: Deno.KvKey) {
  return counted.get(visit.site)?.get(idOf(visit, prefix));
}

function isStale(visit: Visit, prefix: Deno.KvKey): boolean {
  return (recall(visit, prefix)?.staleAt ?? 0) <= monotonicNow();
}

async function count(visit: Visit, prefix: Deno.KvKey, signal: AbortSignal): Promise<void> {
  const start = monotonicNow();
  const options = { ...visit.access, signal, depth: 1, limit: MOST_SHOWN, sizes: true };
  let counts = await countPrefixes({ prefix, inclusive: true }, options);
  // The tree starts at the root, and leaves out a prefix that is only a whole key.
  for (const _ of prefix) counts = counts.prefixes[0] ?? { ...counts, prefixes: [] };
  const kept = counted.get(visit.site) ?? new Map();
  const took = monotonicNow() - start;
  const staleAt = took < SLOW_MS ? 0 : monotonicNow() + REUSE * took;
  counted.set(
    visit.site,
    kept.set(idOf(visit, prefix), { counts: { ...counts, prefix }, staleAt }),
  );
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
}

function draw(
  visit: Visit,
  open: Deno.KvKey,
  entries: ValueOrBlob[] = [],
  isDue = false,
  problem?: Problem,
): Html {
  /** Until a prefix has been counted, the page's own keys tell what lies below it. */
  function below(prefix: Deno.KvKey): Branch[] {
    const { length } = prefix;
    const known: Branch[] = recall(visit, prefix)?.counts.prefixes ??
      entries.filter(({ key }) => key.length > length + 1).map(({ key }) => ({
        prefix: key.slice(0, length + 1),
      }));
    const all = length < open.length ? [{ prefix: open.slice(0, length + 1) }, ...known] : known;
    const byPrefix = new Map([...known, ...all].map((one) => [toKeyJson(one.prefix), one]));
    return [...byPrefix.values()];
  }

  function item(branch: Branch, largest?: number): Html {
    const { prefix } = branch;
    const isOpen = toKeyJson(prefix) === toKeyJson(open.slice(0, prefix.length));
    const { count, bytes, others } = isOpen && recall(visit, prefix)?.counts || branch;
    const branches = isOpen ? below(prefix) : [];
    const most = Math.max(1, ...branches.map(({ bytes = 0 }) => bytes));
    const label = html`
      <span class="name">${prefix.length > 0 ? preview(prefix.at(-1)) : "All entries"}</span>
      ${count !== undefined && figures(count, bytes!, largest ?? bytes!)}
    `;
    const rest = others !== undefined &&
      html`<li class="others">and ${formatCount(others)} more</li>`;
    return html`
      <li>
        ${link(label, visit.link("data", { prefix }), isOpen && prefix.length === open.length)}
        ${branches.length > 0 && html`<ul>${branches.map((one) => item(one, most))}${rest}</ul>`}
      </li>
    `;
  }

  const source = visit.link("tree", { prefix: open });
  return html`
    <nav id="tree" aria-label="Prefixes" aria-busy="${String(isDue)}" data-src="${source}">
      <form method="get">
        <h2>Prefixes</h2>
        ${hiddenFields(visit.params("tree", { prefix: open, again: 1 }))}
        <span class="counting">Counting…</span>
        <button class="small">${recall(visit, open) ? "Count again" : "Count"}</button>
      </form>
      ${problem && notice("error", problem.message)}
      <ul>${item({ prefix: [] })}</ul>
      ${visit.isBilled && html`<p class="hint">${BILLED}</p>`}
    </nav>
  `;
}

function figures(count: number, bytes: number, largest: number): Html {
  const width = Math.min(100, Math.max(1, 100 * bytes / (largest || 1))).toFixed(1);
  return html`
    <span class="count">${formatCount(count)}</span>
    <span class="size">${formatSize(bytes)}</span>
    <svg aria-hidden="true">
      <rect width="${width}%" height="100%" rx="1.5" />
    </svg>
  `;
}
