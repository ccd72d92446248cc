import type { CommandDefinition } from "../command.ts";
import type { ConfirmFlags } from "../confirm.ts";
import { CONFIRM_FLAGS, REDIS_KEYS } from "../flags.ts";
import { storeAt } from "../stores/store_at.ts";
import { deleteConfirmed } from "./delete.ts";

export const wipeCommand: CommandDefinition<ConfirmFlags> = {
  usage: "wipe <store>",
  about: "delete every key; queued messages, and the Deno KV databases among Redis keys, stay",
  examples: ["./app.db --dry-run", "valkey://localhost/2 --yes"],
  options: [...CONFIRM_FLAGS, REDIS_KEYS],
  async run(session, confirmFlags, operand: string) {
    using store = storeAt(operand, session);
    return await deleteConfirmed(session, confirmFlags, store);
  },
};
