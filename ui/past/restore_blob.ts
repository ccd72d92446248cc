// Puts an earlier blob back. A value goes through the editor instead.
import { html } from "hono/html";
import { getBlob, setBlob } from "../../kv/mod.ts";
import { contents } from "../entry/entry_page.ts";
import { checkKey, readStored } from "../entry/stored.ts";
import { page } from "../html/layout.ts";
import { confirmation, type Content, notice, time } from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { breadcrumbs } from "../values/show.ts";
import type { Visit } from "../visit.ts";

export async function confirmRestore(visit: Visit, conflict?: Content): Promise<Response> {
  const [key, then] = [checkKey(visit.key("key")), await visit.earlier()];
  const [now, old] = await Promise.all([visit, then].map((one) => readStored(one, key)));
  if (old.blob?.kind !== "blob") throw new Problem(404, "This key had no blob then.");
  const action = visit.link("restore", { key, from: visit.text("from"), version: now.blobVersion });
  const back = visit.link("entry", { key });
  const hasExpired = (old.blob.expiresAt ?? Infinity) <= Date.now();
  const content = html`
    <div class="narrow">
      ${breadcrumbs(visit, key)}
      ${conflict}
      ${confirmation("Put this version back?", "Yes, restore it", action, back)}
      ${hasExpired && notice("note", "Its expiry has passed, so it comes back without one.")}
      <h2>As it was at ${time(then.moment!)}</h2>
      ${await contents(then, { ...old, entry: undefined })}
      <h2>Stored now</h2>
      ${await contents(visit, { ...now, entry: undefined })}
    </div>
  `;
  return page(visit, { title: "Restore a blob", tab: "data" }, content, conflict ? 409 : 200);
}

export async function restoreBlob(visit: Visit): Promise<Response> {
  const key = checkKey(visit.key("key"));
  const old = await getBlob(key, (await visit.earlier()).access);
  if (!old) throw new Problem(404, "This key had no blob then.");
  const changed = new Error();
  // `setBlob` takes no check, so the version is compared after the last byte, just before its commit.
  async function* content() {
    yield* old!.stream();
    if ((await readStored(visit, key)).blobVersion !== (visit.text("version") ?? "")) throw changed;
  }
  const left = (old.expiresAt ?? 0) - Date.now();
  try {
    const options = { ...visit.access, type: old.type, expireIn: left > 0 ? left : undefined };
    await setBlob(key, ReadableStream.from(content()), options);
  } catch (error) {
    if (error !== changed) throw error;
    const conflict = "Conflict: this blob has changed since it was shown, so it was not replaced.";
    return await confirmRestore(visit, notice("error", conflict));
  }
  return visit.redirect("entry", { key, done: "saved" });
}
