import { html } from "hono/html";
import { page } from "../html/layout.ts";
import { confirmation, type Content, notice } from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { breadcrumbs } from "../values/show.ts";
import type { Visit } from "../visit.ts";
import { contents } from "./entry_page.ts";
import { checkKey, deleteStored, readStored } from "./stored.ts";

/** Asks first, and shows what would go. */
export async function confirmDelete(visit: Visit, conflict?: Content): Promise<Response> {
  const stored = await readStored(visit, checkKey(visit.key("key")));
  const { key, version, blobVersion } = stored;
  if (!stored.entry && !stored.blob) throw new Problem(404, "This entry is no longer there.");
  const action = visit.link("delete", { key, version, blobVersion });
  const content = html`
    <div class="narrow">
      ${breadcrumbs(visit, key)}
      ${conflict}
      ${confirmation("Delete this entry?", "Yes, delete it", action, visit.link("entry", { key }))}
      ${await contents(visit, stored)}
    </div>
  `;
  return page(visit, { title: "Delete entry", tab: "data" }, content, conflict ? 409 : 200);
}

export async function deleteShown(visit: Visit): Promise<Response> {
  const stored = await readStored(visit, checkKey(visit.key("key")));
  const isAsShown = (["version", "blobVersion"] as const)
    .every((name) => stored[name] === (visit.text(name) ?? ""));
  if (isAsShown && (stored.entry || stored.blob) && await deleteStored(visit, stored)) {
    return visit.redirect("data", { prefix: stored.key.slice(0, -1), done: "deleted" });
  }
  const conflict = "Conflict: this entry has changed since it was shown, so it was not deleted.";
  return await confirmDelete(visit, notice("error", conflict));
}
