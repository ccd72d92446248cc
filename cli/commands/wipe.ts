import type { CommandDefinition } from "../command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "../confirm.ts";
import { CONFIRM_FLAGS, REDIS_KEYS } from "../flags.ts";
import { reportResult } from "../output/report.ts";
import { pluralize } from "../output/terminal.ts";
import { storeAt } from "../stores/store_at.ts";

export const wipeCommand: CommandDefinition<ConfirmFlags> = {
  usage: "wipe <store>",
  about: "delete every key; queued messages, and the Deno KV databases among Redis keys, stay",
  examples: ["./app.db --dry-run", "valkey://localhost/2 --yes"],
  options: [...CONFIRM_FLAGS, REDIS_KEYS],
  async run(session, confirmFlags, operand: string) {
    using store = storeAt(operand, session);
    requireTerminalOrYes(confirmFlags);
    const { count, note } = await store.planDelete({});
    const plan = `All ${pluralize(count)} of ${store.name} will be deleted${
      note ? `. ${note}` : ""
    }`;
    if (!await confirmPlan(session, confirmFlags, plan, count)) return true;
    return await reportResult(await store.deleteAll({}), "deleted", session);
  },
};
