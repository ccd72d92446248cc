import { Option } from "commander";
import type { CommandDefinition } from "../command.ts";
import { openInput } from "../files.ts";
import { RESTORING, SELECTING } from "../flags.ts";
import { reportVerified } from "../output/differences.ts";
import { reportResult } from "../output/report.ts";
import { asDiffOfBackup } from "../stores/as_diff_of_backup.ts";
import type { Emptiness, Restoring, Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

type Flags = Selection & Restoring & Emptiness & { verify?: boolean };

export const importCommand: CommandDefinition<Flags> = {
  usage: "import <store> <file>",
  about: "restore a backup, plain or gzipped; the file - is stdin",
  examples: [
    "./new.db nightly.ndjson.gz --verify",
    `./app.db nightly.ndjson.gz --only '["tenants","acme"]' --overwrite`,
  ],
  options: [
    ...RESTORING,
    new Option("--allow-empty", "accept a backup that is empty, or of which nothing is selected"),
    ...SELECTING,
  ],
  async run(session, flags, operand: string, path: string) {
    const { verify, overwrite, expireIn, dryRun, allowEmpty, ...selection } = flags;
    const { json, limits } = session;
    using store = storeAt(operand, { limits, ifMissing: dryRun ? "empty" : "create" });
    const backup = await openInput(path);
    if (verify && (path === "-" || !(await Deno.stat(path)).isFile)) {
      throw new UsageError("--verify reads the backup twice, so it needs a file and not a pipe");
    }
    const result = await store.import(backup, selection, {
      overwrite,
      expireIn,
      dryRun,
      allowEmpty,
    });
    if (!verify) return await reportResult(result, "imported", { json, dryRun });
    const compare = async () => asDiffOfBackup(store.diff(await openInput(path), selection));
    return await reportVerified(session, result, "imported", compare);
  },
};
