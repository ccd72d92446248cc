import { Option } from "commander";
import type { CommandDefinition, Session } from "../command.ts";
import { isExportFile } from "../files.ts";
import { SELECTION_FLAGS, wholeNumber } from "../flags.ts";
import { openExport } from "../open_export.ts";
import { Differences, DIFFERENCES_SHOWN } from "../output/differences.ts";
import { print, printJson } from "../output/stdout.ts";
import { reverseDiff } from "../stores/reverse_diff.ts";
import type { Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

export const diffCommand: CommandDefinition<Selection & { limit: number }> = {
  usage: "diff <a> <b>",
  about: "compare two stores, or a store and an export: missing is in a alone, extra in b alone",
  examples: ["./app.db kv+valkey://localhost", "nightly.ndjson.gz ./app.db --exclude sessions"],
  options: [
    new Option("--limit <keys>", "name this many of the keys that differ")
      .argParser(wholeNumber).default(DIFFERENCES_SHOWN),
    ...SELECTION_FLAGS,
  ],
  onlyReads: true,
  async run(session, { limit, ...selection }, a: string, b: string) {
    const found = new Differences(limit);
    for await (const difference of compare(a, b, selection, session)) found.add(difference);
    const ok = found.total === 0;
    if (session.json) await printJson({ ok, ...found.toJSON() });
    else await print(ok ? ["No differences."] : [...found.lines(), `${found.summary()}.`]);
    return ok;
  },
};

async function* compare(a: string, b: string, selection: Selection, session: Session) {
  const [aIsExport, bIsExport] = [await isExportFile(a), await isExportFile(b)];
  if (aIsExport && bIsExport) {
    throw new UsageError("Neither side is a store. To compare two exports, import one first");
  }
  using first = aIsExport ? null : storeAt(a, { ...session, tokenVariable: "KVKIT_FROM_TOKEN" });
  using second = bIsExport ? null : storeAt(b, { ...session, tokenVariable: "KVKIT_TO_TOKEN" });
  if (first) yield* first.diff(second ?? await openExport(b), selection);
  else if (second) yield* reverseDiff(second.diff(await openExport(a), selection));
}
