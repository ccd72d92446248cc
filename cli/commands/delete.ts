import type { CommandDefinition, Session } from "../command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "../confirm.ts";
import { CONFIRM_FLAGS, FILTER_FLAGS, SELECTION_FLAGS } from "../flags.ts";
import { reportResult } from "../output/report.ts";
import { pluralize } from "../output/terminal.ts";
import type { Selection, Store } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

export const deleteCommand: CommandDefinition<Selection & ConfirmFlags> = {
  usage: "delete <store> [key]",
  about: "delete one key, or those under a prefix, or those that match",
  examples: [
    `./app.db '["users",42]'`,
    "./app.db --prefix tenants --prefix acme --dry-run",
    "./app.db --prefix orders --where 'status = draft'",
  ],
  options: [...SELECTION_FLAGS, ...FILTER_FLAGS, ...CONFIRM_FLAGS],
  async run(session, { yes, dryRun, ...selection }, operand: string, key) {
    const { json } = session;
    using store = storeAt(operand, session);
    if (key !== undefined) {
      if (Object.keys(selection).length > 0) {
        throw new UsageError("Give one key, or flags that select keys, not both");
      }
      const count = Number(await store.at(key).delete({ dryRun }));
      return await reportResult({ ok: true, count }, "deleted", { json, dryRun });
    }
    if (store.selectsAll(selection)) {
      throw new UsageError(
        "Nothing is selected: give a key, a prefix or a condition. wipe deletes every key",
      );
    }
    return await deleteConfirmed(session, { yes, dryRun }, store, selection);
  },
};

/** Shows what would go, asks, and deletes it. Without a `selection`, that is every key. */
export async function deleteConfirmed(
  session: Session,
  confirmFlags: ConfirmFlags,
  store: Store,
  selection?: Selection,
): Promise<boolean> {
  requireTerminalOrYes(confirmFlags);
  const { count, note } = await store.planDelete(selection ?? {});
  const keys = selection ? pluralize(count) : `All ${pluralize(count)}`;
  const plan = `${keys} of ${store.name} will be deleted${note ? `. ${note}` : ""}`;
  if (!await confirmPlan(session, confirmFlags, plan, count)) return true;
  return await reportResult(await store.deleteAll(selection ?? {}), "deleted", session);
}
