import { Option } from "commander";
import type { CommandDefinition } from "../command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "../confirm.ts";
import { CONFIRM_FLAGS, EXPIRE_IN, SELECTION_FLAGS } from "../flags.ts";
import { previewMirror } from "../mirror_output.ts";
import { reportResult } from "../output/report.ts";
import { pluralize } from "../output/terminal.ts";
import type { PullFlags, Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";

export const pullCommand: CommandDefinition<Selection & PullFlags & ConfirmFlags> = {
  usage: "pull <url> <file>",
  about: "replace a local Deno KV's data with a remote's",
  examples: ["https://kv.example.com/connect ./app.db --expire-in sessions=3600000"],
  options: [
    new Option("--allow-empty", "accept a remote that has no keys at all"),
    EXPIRE_IN,
    ...CONFIRM_FLAGS,
    ...SELECTION_FLAGS,
  ],
  async run(session, flags, from: string, to: string) {
    const { yes, dryRun, allowEmpty, expireIn, ...selection } = flags;
    const access = { ...session, tokenVariable: "KVKIT_TO_TOKEN" } as const;
    using source = storeAt(from, { ...session, tokenVariable: "KVKIT_FROM_TOKEN" });
    using destination = storeAt(to, { ...access, ifMissing: "create" });
    requireTerminalOrYes({ yes, dryRun });
    // Nothing is created before the user has agreed.
    using existing = storeAt(to, { ...access, ifMissing: "empty" });
    const pullFlags = { allowEmpty, expireIn };
    if (dryRun) {
      const about = { destination: destination.name, verb: "written" };
      return await previewMirror(session, { dryRun }, about, async (onDelete) => {
        const pull = await source.pullTo(existing, selection, { ...pullFlags, dryRun, onDelete });
        return await pull();
      }) === true;
    }
    const pull = await source.pullTo(destination, selection, pullFlags);
    const count = await existing.count(selection);
    const plan = `${pluralize(count)} of ${destination.name} will be replaced from ${source.name}`;
    await confirmPlan(session, { yes }, plan, count);
    return await reportResult(await pull(), "written", session);
  },
};
