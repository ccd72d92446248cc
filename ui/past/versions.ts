// The versions that a key has had, each with what changed in it.
import { html } from "hono/html";
import { formatSize, pluralize } from "../../formats/text.ts";
import { BlobKeys, toHead } from "../../kv/blob/layout.ts";
import { type KeyVersion, listVersions } from "../../kv/mod.ts";
import {
  type Content,
  dotted,
  emptyState,
  fromNow,
  linkButton,
  notice,
  time,
} from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { changeTable, valueTable } from "../values/fields.ts";
import type { Visit } from "../visit.ts";

const PAGE_SIZE = 20;

/** A fault of the backup must not hide the entry itself. */
export async function versionList(visit: Visit, key: Deno.KvKey): Promise<Content> {
  if (!visit.site.backup) return false;
  const cards = await Promise.all([false, true].map((ofBlob) => versionCards(visit, key, ofBlob)))
    .then((both) => both.flat(), (error) => [notice("error", Problem.from(error).message)]);
  const none = emptyState("No versions", "The backup holds nothing of this key.");
  return [html`<h2>Versions</h2>`, cards.length > 0 ? cards : none];
}

/** The newest first, up to the time `until`. A blob's versions are those of its head. */
async function versionCards(visit: Visit, key: Deno.KvKey, ofBlob: boolean): Promise<Content[]> {
  const stored = ofBlob ? await Promise.try(() => new BlobKeys(key).head).catch(() => {}) : key;
  const until = visit.date("until") ?? Infinity;
  const latest: KeyVersion[] = [];
  let count = 0;
  for await (const version of stored ? listVersions(visit.backup, stored) : []) {
    if (version.at > until) break;
    const head = ofBlob && toHead(version.value);
    latest.unshift(
      head ? { ...version, value: { size: formatSize(head.size), type: head.type } } : version,
    );
    latest.splice(PAGE_SIZE + 1);
    count++;
  }

  const cards = latest.slice(0, PAGE_SIZE).map(({ at, kind, value, expiresAt }, index) => {
    const before = latest[index + 1];
    const label = `Version ${count - index}${ofBlob ? " of the blob" : ""}`;
    const same = html`<p class="muted">It was written again${
      !ofBlob && ", with the same value"
    }.</p>`;
    const body = kind === "changed" && before
      ? changeTable(before.value, value, ["Before", "After"], label) || same
      : kind !== "deleted" && valueTable(value, label);
    const expiry = expiresAt !== undefined && [" · expiry ", time(expiresAt)];
    const actions = kind !== "deleted" && [
      linkButton("View", visit.link("entry", { key, at: at.toJSON() }), "small"),
      restoreButton(visit, key, at, ofBlob),
    ];
    return html`
      <section class="card">
        <div class="title">
          <h3>
            ${dotted(ofBlob ? `blob ${kind}` : kind, kind)}
            <span class="muted">${time(at)} · ${fromNow(+at)}${expiry}</span>
          </h3>
          <div class="actions">${actions}</div>
        </div>
        ${body}
      </section>
    `;
  });
  const older = latest.at(PAGE_SIZE)?.at.toJSON();
  const more = pluralize(count - PAGE_SIZE, "older version");
  return older
    ? [...cards, html`<p><a href="${visit.link("entry", { key, until: older })}">${more}</a></p>`]
    : cards;
}

/** It leads back to the present, where the change is shown before it is made. */
export function restoreButton(visit: Visit, key: Deno.KvKey, at: Date, ofBlob: boolean): Content {
  const href = visit.link(ofBlob ? "restore" : "edit", { key, at: undefined, from: at.toJSON() });
  return visit.site.writable && linkButton("Restore this version", href, "small");
}
