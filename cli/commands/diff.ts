import { Option } from "commander";
import type { CommandDefinition } from "../command.ts";
import { isExportFile } from "../files.ts";
import { AT, SELECTION_FLAGS, wholeNumber } from "../flags.ts";
import { openExport } from "../open_export.ts";
import { Differences, DIFFERENCES_SHOWN, reverseDiff } from "../output/differences.ts";
import { print, printJson } from "../output/stdout.ts";
import { guessKind, notABackup } from "../stores/read_only.ts";
import type { Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

type Flags = Selection & { limit: number; values?: boolean };

export const diffCommand: CommandDefinition<Flags> = {
  usage: "diff <a> <b>",
  about: "compare stores, backups or exports: missing is in a alone, extra in b alone",
  examples: [
    "./app.db kv+valkey://localhost",
    "app.backup ./app.db --at '10m ago' --values",
    "nightly.ndjson.gz ./app.db --exclude sessions",
  ],
  options: [
    new Option("--limit <keys>", "name this many of the keys that differ")
      .argParser(wholeNumber).default(DIFFERENCES_SHOWN),
    new Option("--values", "also show how the values of those keys differ, from a to b"),
    AT,
    ...SELECTION_FLAGS,
  ],
  onlyReads: true,
  async run(session, { limit, values, ...selection }, a: string, b: string) {
    const [aIsStreamed, bIsStreamed] = await areStreamed(a, b, values);
    // Of two backups, --at is for the first, so that one can be compared with its own past.
    const isForB = session.at && await guessKind(a) !== "backup";
    const [atA, atB] = isForB ? [undefined, session.at] : [session.at, undefined];
    if (atB && bIsStreamed) throw notABackup({ name: b });
    using first = aIsStreamed
      ? null
      : storeAt(a, { ...session, at: atA, tokenVariable: "KVKIT_FROM_TOKEN" });
    using second = bIsStreamed
      ? null
      : storeAt(b, { ...session, at: atB, tokenVariable: "KVKIT_TO_TOKEN" });
    const differences = first
      ? first.diff(second ?? await openExport(b), selection)
      : reverseDiff(second!.diff(await openExport(a), selection));
    const found = new Differences(limit);
    for await (const difference of differences) found.add(difference);
    if (values) await found.readValues(first!, second!);
    const ok = found.total === 0;
    if (session.json) await printJson({ ok, ...found.toJSON() });
    else await print(ok ? ["No differences."] : [...found.lines(), `${found.summary()}.`]);
    return ok;
  },
};

/** One export is compared line by line. Any other, and one whose values are needed, is opened as a store. */
async function areStreamed(a: string, b: string, values = false): Promise<boolean[]> {
  const exports = [await isExportFile(a), await isExportFile(b)];
  if (!values && exports.includes(false)) return exports;
  const isFile = [await guessKind(a), await guessKind(b)].map((kind) => kind === "export");
  const streamed = exports.map((isExport, side) => isExport && !isFile[side]);
  if (values && streamed.includes(true)) {
    throw new UsageError("--values needs a store, a backup or an export's file on each side");
  }
  if (!streamed.includes(false)) {
    throw new UsageError("Neither side is a store or an export's file");
  }
  return streamed;
}
