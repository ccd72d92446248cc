// Opens and saves the editor. Whatever goes wrong, the visitor gets back what they typed.
import { html } from "hono/html";
import { LONGEST_EXPIRY_MS } from "../../core/arguments.ts";
import { toKeyJson } from "../../formats/key_json.ts";
import type { ValueEntry } from "../../kv/mod.ts";

import { notice, time } from "../html/parts.ts";
import { Problem } from "../problem.ts";
import { changeTable } from "../values/fields.ts";
import { readLiteral } from "../values/read_literal.ts";

import { writeLiteral } from "../values/write_literal.ts";
import { formOf, parseKey, type Visit } from "../visit.ts";
import { type Draft, editor, UNITS } from "./editor.ts";
import { contents } from "./entry_page.ts";
import { checkKey, readStored, replaceValue, type Stored } from "./stored.ts";

const TRY_AGAIN = " It is safe to try again: if this was saved after all, you will see that first.";

/** With `from`, it starts from the version that the key had at that time. */
export async function editPage(visit: Visit): Promise<Response> {
  if (!visit.text("key")) {
    return editor(visit, { key: toKeyJson([...visit.key("prefix") ?? [], ""]) });
  }
  const stored = await readStored(visit, checkKey(visit.key("key")));
  const { entry, version } = stored;
  const original = await originalOf(visit, stored);
  const from = visit.date("from");
  const restoring = from && [
    notice(
      "note",
      html`This is the version of ${time(from)}. Nothing changes until you restore it.`,
    ),
    entry && changeTable(entry.value, original!.value, ["Stored now", "That version"], "Changes"),
  ];
  const value = original && writeLiteral(original.value);
  return editor(visit, { value, version }, { original, above: restoring });
}

export async function save(visit: Visit): Promise<Response> {
  const draft: Draft = await formOf(visit);
  let original: ValueEntry | undefined;
  try {
    const key = checkKey(visit.key("key") ?? (draft.key?.trim() ? parseKey(draft.key) : undefined));
    let stored = await readStored(visit, key);
    original = await originalOf(visit, stored);
    if (stored.version === (draft.version ?? "")) {
      const value = readLiteral(draft.value ?? "", original?.value);
      if (await replaceValue(visit, stored, value, expiryOf(draft, original))) {
        return visit.redirect("entry", { key, done: "saved" });
      }
      stored = await readStored(visit, key);
    }
    return await conflict(visit, draft, stored, await originalOf(visit, stored));
  } catch (error) {
    const { status, message } = Problem.from(error);
    const above = notice("error", [message, status === 503 && TRY_AGAIN]);
    return editor(visit, draft, { original, status, above });
  }
}

/** The entry whose untouched parts an edit keeps. */
async function originalOf(visit: Visit, { key, entry }: Stored): Promise<ValueEntry | undefined> {
  if (!visit.text("from")) return entry;
  const old = (await readStored(await visit.earlier(), key)).entry;
  if (!old) throw new Problem(404, "This key had no value then.");
  return old;
}

function expiryOf({ expiry = "keep", amount }: Draft, original?: ValueEntry): number | undefined {
  if (expiry === "never" || expiry === "keep") {
    if (amount?.trim()) {
      throw new Problem(400, "Choose minutes, hours or days for the expiry's number.");
    }
    const expiresAt = expiry === "keep" ? original?.expiresAt : undefined;
    if (expiresAt === undefined || expiresAt > Date.now()) return expiresAt;
    throw new Problem(400, "That expiry has passed. Choose another.");
  }
  const ms = Math.round(Number(amount) * UNITS.get(expiry)!);
  if (ms > 0 && ms <= LONGEST_EXPIRY_MS) return Date.now() + ms;
  throw new Problem(400, "The expiry needs a number above 0.");
}

/** Shows both, and makes the form one that replaces what is stored now. */
async function conflict(
  visit: Visit,
  draft: Draft,
  stored: Stored,
  original?: ValueEntry,
): Promise<Response> {
  const { entry, key, version } = stored;
  const what = !entry
    ? "This entry was deleted, or expired, while you were editing it. Saving adds it again."
    : draft.version
    ? "This entry was changed while you were editing it. Saving again replaces that change."
    : "This key has an entry already. Saving again replaces it.";
  const differences = entry &&
    await Promise.try(() => readLiteral(draft.value ?? "", original?.value)).then(
      (yours) => changeTable(entry.value, yours, ["Stored now", "Yours"], "Differences"),
      () => undefined,
    );
  const both = [
    notice("error", `Conflict: nothing was saved. ${what}`),
    differences && [html`<h2>Differences</h2>`, differences],
    entry && [html`<h2>Stored now</h2>`, await contents(visit, { ...stored, blob: undefined })],
    html`<h2>Yours</h2>`,
  ];
  return editor(visit, { ...draft, version }, { key, original, above: both, status: 409 });
}
