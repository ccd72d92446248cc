import type { CommandDefinition } from "../command.ts";
import { type Consent, proceeds, requireWayToAsk } from "../consent.ts";
import { ASKING } from "../flags.ts";
import { reportResult } from "../output/report.ts";
import { counted } from "../output/terminal.ts";
import { storeAt } from "../stores/store_at.ts";

export const wipeCommand: CommandDefinition<Consent> = {
  usage: "wipe <store>",
  about: "delete every key",
  examples: ["./app.db --dry-run", "valkey://localhost/2 --yes"],
  options: ASKING,
  async run(session, consent, operand: string) {
    using store = storeAt(operand, { limits: session.limits });
    requireWayToAsk(consent);
    const count = await store.count({});
    const plan = `All ${counted(count)} of ${store.name} will be deleted`;
    if (!await proceeds(session, consent, plan, count)) return true;
    return await reportResult(await store.deleteAll({}), "deleted", session);
  },
};
