import { Option } from "commander";
import type { MultiResult } from "../../kv/mod.ts";
import { writeWholeFile } from "../../kv/export/write_whole_file.ts";
import type { CommandDefinition } from "../command.ts";
import { checkOutput } from "../files.ts";
import { notEmpty, SELECTION_FLAGS } from "../flags.ts";
import type { Key } from "../keys.ts";
import { reportResult } from "../output/report.ts";
import { print, writeOut } from "../output/stdout.ts";
import type { AllowEmptyFlag, Bytes, Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

export const exportCommand: CommandDefinition<Selection & AllowEmptyFlag & { output?: string }> = {
  usage: "export <store>",
  about: "write a backup, to stdout unless -o is given",
  examples: [
    "./app.db --exclude sessions -o nightly.ndjson.gz",
    "valkey://localhost > keys.ndjson",
  ],
  options: [
    new Option("-o, --output <file>", "write this file, gzipped if .gz; it appears when complete")
      .argParser(notEmpty),
    new Option("--allow-empty", "accept an export that matches nothing"),
    ...SELECTION_FLAGS,
  ],
  onlyReads: true,
  async run({ json, limits }, { output, allowEmpty, ...selection }, operand: string) {
    const path = output === "-" ? undefined : output;
    if (path) await checkOutput(path, operand);
    else if (json) throw new UsageError("--json needs -o: stdout carries the backup");
    const onProgress = path ? limits.onProgress : undefined;
    using store = storeAt(operand, { limits: { ...limits, onProgress } });
    const { promise: result, resolve: onResult } = Promise.withResolvers<MultiResult<Key>>();
    const backup = await store.export(selection, { allowEmpty, onResult });
    await (path ? writeWholeFile(path, backup) : toStdout(backup, limits.signal));
    return await reportResult(await result, "exported", { json });
  },
};

async function toStdout(backup: Bytes, signal: AbortSignal): Promise<void> {
  const isTerminal = Deno.stdout.isTerminal();
  for await (const lines of backup) {
    // JSON does not escape every character that can control a terminal, and `print` does.
    if (isTerminal) await print(new TextDecoder().decode(lines).trimEnd().split("\n"), signal);
    else await writeOut(lines, signal);
  }
}
