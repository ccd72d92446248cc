import { html } from "hono/html";
import { toKeyJson } from "../../formats/key_json.ts";
import { formatSize, printable } from "../../formats/text.ts";
import type { ValueOrBlob } from "../../kv/mod.ts";
import { page } from "../html/layout.ts";
import {
  type Content,
  emptyState,
  fromNow,
  getButton,
  linkButton,
  liveSwitch,
  notice,
  time,
} from "../html/parts.ts";
import { restoreButton, versionList } from "../past/versions.ts";
import { valueTable } from "../values/fields.ts";
import { breadcrumbs, keyText, typeOf } from "../values/show.ts";
import type { Visit } from "../visit.ts";
import { blobPreview } from "./blob.ts";
import { checkKey, readStored, type Stored } from "./stored.ts";

/** The script asks again with `seen`, and gets no content unless the entry has changed. */
export async function entryPage(visit: Visit): Promise<Response> {
  const key = checkKey(visit.key("key"));
  const stored = await readStored(visit, key);
  const { entry, blob } = stored;
  const [seen, isUpdate] = [`${stored.version}.${stored.blobVersion}`, visit.text("seen")];
  if (isUpdate === seen) return new Response(null, { status: 204 });

  const edit = linkButton(entry ? "Edit" : "Add entry", visit.link("edit", { key }), "primary");
  const actions = visit.moment
    ? (entry || blob) && restoreButton(visit, key, visit.moment, !entry)
    : visit.canWrite && [
      (entry || !blob) && edit,
      (entry || blob) && getButton(visit, "Delete", "delete", { key }, "danger"),
    ];
  const content = html`
    <div class="narrow">
      ${visit.text("done") === "saved" && notice("done", "Saved.")}
      <div class="title">${breadcrumbs(visit, key)}${liveSwitch(visit, "entry")}</div>
      <p class="key muted"><code>${printable(toKeyJson(key))}</code></p>
      <div id="entry" data-src="${visit.link("entry", { key, seen })}">
        ${await contents(visit, stored, actions)}
      </div>
      ${!isUpdate && await versionList(visit, key)}
    </div>
  `;
  // To the script, an entry that has gone is a change like any other.
  const status = entry || blob || isUpdate ? 200 : 404;
  return page(visit, { title: keyText(key), tab: "data" }, content, status);
}

/** The value and the blob of a key, each with its facts. */
export async function contents(visit: Visit, stored: Stored, actions?: Content): Promise<Content> {
  const { entry, blob } = stored;
  if (!entry && !blob) {
    const why = "It has been deleted, has expired, or was never there. ";
    return emptyState("No entry has this key", [why, actions]);
  }
  const card = (about: ValueOrBlob, body: Content, actions: Content) =>
    html`
      <section class="card">
        <div class="title">
          <dl>${facts(visit, about)}</dl>
          <div class="actions">${actions}</div>
        </div>
        ${body}
      </section>
    `;
  return [
    entry && card(entry, valueTable(entry.value), actions),
    blob && card(blob, await blobPreview(visit, blob, stored.blobVersion), !entry && actions),
  ];
}

function facts(visit: Visit, about: ValueOrBlob): Content {
  const { kind, expiresAt } = about;
  const expiry = expiresAt === undefined
    ? "Never"
    : html`${time(expiresAt)} <span class="muted">${fromNow(expiresAt, visit.moment)}</span>`;
  const known = {
    "Type": kind === "value" ? typeOf(about.value) : kind,
    "Media type": kind === "blob" && printable(about.type),
    "Size": kind === "blob" && formatSize(about.size),
    "Expires": "expiryUnknown" in about ? "Unknown: this store does not reveal it" : expiry,
    "Versionstamp": kind === "value" && html`<code>${about.versionstamp}</code>`,
  };
  return Object.entries(known).filter(([, fact]) => fact).map(([name, fact]) =>
    html`
      <div>
        <dt>${name}</dt>
        <dd>${fact}</dd>
      </div>
    `
  );
}
