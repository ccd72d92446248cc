import type { CommandDefinition } from "../command.ts";
import { RESTORING, SELECTING } from "../flags.ts";
import { reportVerified } from "../output/differences.ts";
import { reportResult } from "../output/report.ts";
import type { Restoring, Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";

export const copyCommand: CommandDefinition<Selection & Restoring & { verify?: boolean }> = {
  usage: "copy <from> <to>",
  about: "copy Deno KV to Deno KV, or among Valkey and Upstash",
  examples: [
    "./app.db kv+valkey://localhost --verify",
    "valkey://localhost upstash://eu1-example.upstash.io --exclude cache:",
  ],
  options: [...RESTORING, ...SELECTING],
  async run(session, flags, from: string, to: string) {
    const { verify, overwrite, expireIn, dryRun, ...selection } = flags;
    const { json, limits } = session;
    using source = storeAt(from, { limits, tokenVariable: "KVKIT_FROM_TOKEN" });
    const ifMissing = dryRun ? "empty" : "create";
    using destination = storeAt(to, { limits, ifMissing, tokenVariable: "KVKIT_TO_TOKEN" });
    const result = await source.copyTo(destination, selection, { overwrite, expireIn, dryRun });
    if (!verify) return await reportResult(result, "copied", { json, dryRun });
    return await reportVerified(
      session,
      result,
      "copied",
      () => source.diff(destination, selection),
    );
  },
};
