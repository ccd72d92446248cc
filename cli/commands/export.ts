import { Option } from "commander";
import type { PlainEntry } from "../../formats/plain_value.ts";
import type { MultiResult } from "../../kv/mod.ts";
import { writeWholeFile } from "../../kv/export/write_whole_file.ts";
import type { CommandDefinition } from "../command.ts";
import { checkOutput } from "../files.ts";
import { AT, FILTER_FLAGS, FORMAT_FLAGS, notEmpty, SELECTION_FLAGS } from "../flags.ts";
import type { Key } from "../keys.ts";
import { checkFormatFlags, formatEntries, type FormatFlags } from "../output/plain_formats.ts";
import { reportResult } from "../output/report.ts";
import { printText, writeOut } from "../output/stdout.ts";
import { say } from "../output/terminal.ts";
import type { Bytes, ExportFlags, Listing, Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

type Flags = Selection & FormatFlags & { output?: string; allowEmpty?: boolean };

export const exportCommand: CommandDefinition<Flags> = {
  usage: "export <store>",
  about: "write an export, CSV or plain JSON, to stdout unless -o is given",
  examples: [
    "./app.db --exclude sessions -o nightly.ndjson.gz",
    "./app.db --prefix orders --fields total,by.name -o orders.csv",
    "valkey://localhost > keys.ndjson",
  ],
  options: [
    new Option(
      "-o, --output <file>",
      "write this file, as CSV if .csv and gzipped if .gz; it appears when complete",
    ).argParser(notEmpty),
    new Option("--allow-empty", "accept an export that matches nothing"),
    ...FORMAT_FLAGS,
    AT,
    ...SELECTION_FLAGS,
    ...FILTER_FLAGS,
  ],
  onlyReads: true,
  async run(session, flags, operand: string) {
    const { json, limits } = session;
    const { output = "-", format = formatOf(output), fields, ...rest } = flags;
    const { allowEmpty = false, ...selection } = rest;
    checkFormatFlags({ format, fields });
    const path = output === "-" ? undefined : output;
    if (path) await checkOutput(path, operand);
    else if (json) throw new UsageError("--json needs -o: stdout carries the export");
    // Where lines come without a pause, a progress line would only get mixed into them.
    const mayPause = selection.where || selection.contains || selection.match || format === "csv";
    const onProgress = path || mayPause ? limits.onProgress : undefined;
    using store = storeAt(operand, { ...session, limits: { ...limits, onProgress } });
    const { promise: result, resolve: onResult } = Promise.withResolvers<MultiResult<Key>>();
    const options = { format, fields, allowEmpty, onResult };
    const content = format
      ? formatted(store.list(selection, { snapshot: true }), options)
      : await store.export(selection, { allowEmpty, onResult });
    await (path ? writeWholeFile(path, content) : toStdout(content, limits.signal));
    if (format) {
      const name = format === "csv" ? "CSV" : "Plain JSON";
      say(`${name} loses types, such as dates and bigints, and is not a backup.`);
    }
    return await reportResult(await result, "exported", { json });
  },
};

function formatOf(path: string): FormatFlags["format"] {
  return /\.csv(\.gz)?$/i.test(path) ? "csv" : undefined;
}

function formatted(listing: Listing, options: FormatFlags & ExportFlags): Bytes {
  async function* counted(): AsyncGenerator<PlainEntry[], void> {
    let count = 0;
    for await (const page of listing.entries()) {
      count += page.length;
      yield page;
    }
    if (count === 0 && !options.allowEmpty) {
      throw new Error("The export matches nothing; add --allow-empty if that is intended");
    }
    options.onResult({ ok: true, count });
  }
  async function* encoded(): AsyncGenerator<Uint8Array, void> {
    for await (const text of formatEntries(counted(), options)) {
      yield new TextEncoder().encode(text);
    }
  }
  return ReadableStream.from(encoded());
}

async function toStdout(content: Bytes, signal: AbortSignal): Promise<void> {
  const isTerminal = Deno.stdout.isTerminal();
  for await (const lines of content) {
    // Neither JSON nor CSV escapes every character that can control a terminal.
    if (isTerminal) await printText(new TextDecoder().decode(lines), signal);
    else await writeOut(lines, signal);
  }
}
