// The form in which an entry is added, edited or restored.
import { html } from "hono/html";
import type { ValueEntry } from "../../kv/mod.ts";
import { page } from "../html/layout.ts";
import { type Content, fromNow, type Html, linkButton, notice } from "../html/parts.ts";
import { breadcrumbs } from "../values/show.ts";
import type { Visit } from "../visit.ts";

export const UNITS: Map<string, number> = new Map(
  Object.entries({ minutes: 60_000, hours: 3_600_000, days: 86_400_000 }),
);

const UNKNOWN_EXPIRY = "This store does not reveal when an entry expires, so saving cannot keep " +
  "that. If this one should expire, say when.";

/** The fields of the form. */
export interface Draft {
  /** Only for a new entry. An existing one has its key in the address. */
  key?: string;
  value?: string;
  /** The versionstamp that saving replaces, or "" if the key must be free. */
  version?: string;
  /** "keep", "never", or the unit of `amount`. */
  expiry?: string;
  amount?: string;
}

export interface Setting {
  key?: Deno.KvKey;
  /** What the draft began as, if that is known. */
  original?: ValueEntry;
  above?: Content;
  status?: number;
}

export function editor(visit: Visit, draft: Draft, setting: Setting = {}): Response {
  const { key = visit.key("key"), original, above, status } = setting;
  const { value = "", version } = draft;
  const from = visit.text("from");
  const title = from ? "Restore entry" : version ? "Edit entry" : "Add entry";
  const verb = status === 409 ? "Save anyway" : from ? "Restore" : "Save";
  const rows = Math.min(20, Math.max(8, value.split("\n").length + 1));
  const focus = key && !above && "autofocus";
  const back = visit.link(key ? "entry" : "data", { key, prefix: visit.key("prefix") });
  const content = html`
    <div class="narrow" id="editor">
      ${key ? breadcrumbs(visit, key) : html`<h1>${title}</h1>`}
      ${above}
      <form method="post" action="${visit.link("edit", { key, from })}" class="card fields">
        <input type="hidden" name="version" value="${version}">
        ${!key && keyField(draft)}
        <label for="value">Value</label>
        <textarea id="value" name="value" rows="${rows}" required ${focus} spellcheck="false"
          autocapitalize="off" aria-describedby="value-hint">${value}</textarea>
        <p class="hint" id="value-hint">
          JSON, with text in double quotes. Other types are written as <code>9n</code>,
          <code>Date("2026-01-31T12:00:00Z")</code>, <code>Map([["a", 1]])</code>,
          <code>Set([1])</code> and <code>Uint8Array("AQID")</code>, in base64url.
        </p>
        ${expiryField(draft, Boolean(version || from), original)}
        <div class="actions">
          <button class="primary">${verb}</button>
          ${linkButton("Cancel", back)}
        </div>
      </form>
    </div>
  `;
  return page(visit, { title, tab: "data" }, content, status);
}

function keyField({ key }: Draft): Html {
  return html`
    <label for="key">Key</label>
    <input id="key" name="key" value="${key}" required autofocus spellcheck="false"
      autocapitalize="off" aria-describedby="key-hint">
    <p class="hint" id="key-hint">Its parts as a JSON array, such as <code>["user", 7]</code>.</p>
  `;
}

function expiryField({ expiry, amount }: Draft, canKeep: boolean, original?: ValueEntry): Html {
  const { expiresAt, expiryUnknown } = original ?? {};
  const kept = expiresAt === undefined ? "never" : fromNow(expiresAt);
  const choices = {
    ...canKeep && !expiryUnknown && { keep: original ? `As it is: ${kept}` : "As it is" },
    never: "Never",
    ...Object.fromEntries(UNITS.keys().map((unit) => [unit, `After a number of ${unit}`])),
  };
  const options = Object.entries(choices).map(([name, label]) =>
    html`<option value="${name}" ${name === expiry && "selected"}>${label}</option>`
  );
  return html`
    <label for="expiry">Expires</label>
    <div class="actions">
      <select id="expiry" name="expiry">${options}</select>
      <input type="number" name="amount" value="${amount}" min="0" step="any" aria-label="How many">
    </div>
    ${expiryUnknown && notice("note", UNKNOWN_EXPIRY)}
  `;
}
