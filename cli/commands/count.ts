import type { CommandDefinition } from "../command.ts";
import { AT, FILTER_FLAGS, SELECTION_FLAGS } from "../flags.ts";
import { print } from "../output/stdout.ts";
import type { Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";

export const countCommand: CommandDefinition<Selection> = {
  usage: "count <store>",
  about: "count keys",
  examples: [
    "./app.db --prefix orders --where 'total > 500'",
    "valkey://localhost --match 'user:*:cart'",
  ],
  options: [AT, ...SELECTION_FLAGS, ...FILTER_FLAGS],
  onlyReads: true,
  async run(session, selection, operand: string) {
    using store = storeAt(operand, session);
    const count = await store.count(selection);
    await print([JSON.stringify(session.json ? { ok: true, count } : count)]);
    return true;
  },
};
