import { html } from "hono/html";
import { isPlainObject } from "../../core/arguments.ts";
import { formatSize, printable, shorten } from "../../formats/text.ts";
import type { ValueOrBlob } from "../../kv/mod.ts";
import type { Columns } from "../html/list_page.ts";
import { type Content, fromNow, type Html } from "../html/parts.ts";
import { keyParts, preview } from "../values/show.ts";
import type { Visit } from "../visit.ts";

/** A field that fewer of the entries have gets no column. */
const COMMON = 0.3;
const MOST_COLUMNS = 30;

/** The columns for entries like those of `sample`. The `wanted` fields come first. */
export function entryColumns(
  visit: Visit,
  prefix: Deno.KvKey,
  sample: ValueOrBlob[],
  wanted: string[],
): Columns<ValueOrBlob> {
  const counts = new Map<string, number>();
  for (const name of sample.flatMap((entry) => Object.keys(fieldsOf(entry) ?? {}))) {
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const common = [...counts.keys()].filter((name) => counts.get(name)! >= COMMON * sample.length);
  const columns = [...new Set([...wanted.filter((name) => counts.has(name)), ...common])]
    .slice(0, MOST_COLUMNS);
  const hasOthers = columns.length > 0 && columns.length < counts.size;
  const hasExpiry = sample.some(({ expiresAt }) => expiresAt !== undefined);
  const names = columns.length > 0
    ? columns.map((name) => printable(shorten(name || '""', 60)))
    : ["Value"];

  function cells(entry: ValueOrBlob): Content {
    const fields = fieldsOf(entry);
    if (!fields || !columns.some((name) => Object.hasOwn(fields, name))) {
      const span = names.length + Number(hasOthers);
      return html`<td colspan="${span}" class="wide">${summary(entry)}</td>`;
    }
    const others = Object.entries(fields).filter(([name]) => !columns.includes(name));
    return [
      columns.map((name) => html`<td>${Object.hasOwn(fields, name) && preview(fields[name])}</td>`),
      hasOthers && html`<td>${others.length > 0 && preview(Object.fromEntries(others))}</td>`,
    ];
  }

  return {
    headings: ["Key", ...names, hasOthers && "Other fields", hasExpiry && "Expires"],
    row(entry) {
      const { key, expiresAt } = entry;
      const expiry = expiresAt !== undefined && fromNow(expiresAt, visit.moment);
      const parts = keyParts(key.length > prefix.length ? key.slice(prefix.length) : key);
      return html`
        <tr>
          <th scope="row"><a href="${visit.link("entry", { key })}">${parts}</a></th>
          ${cells(entry)}
          ${hasExpiry && html`<td class="muted">${expiry}</td>`}
        </tr>
      `;
    },
  };
}

function fieldsOf(entry: ValueOrBlob): Record<string, unknown> | undefined {
  return entry.kind === "value" && isPlainObject(entry.value) ? entry.value : undefined;
}

function summary(entry: ValueOrBlob): Html {
  if (entry.kind === "value") return preview(entry.value);
  const about = entry.kind === "blob" && `${formatSize(entry.size)} ${printable(entry.type)}`;
  return html`<span class="badge">${entry.kind}</span> <span class="muted">${about}</span>`;
}
