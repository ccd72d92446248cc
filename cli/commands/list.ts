import { Option } from "commander";
import { shorten } from "../../formats/text.ts";
import type { CommandDefinition } from "../command.ts";
import { AT, FILTER_FLAGS, FORMAT_FLAGS, SELECTION_FLAGS, wholeNumber } from "../flags.ts";
import { formatKey, keyJson } from "../keys.ts";
import { timeUntil } from "../output/expiry.ts";
import { cutsValues } from "../output/one_line.ts";
import { checkFormatFlags, formatEntries, type FormatFlags } from "../output/plain_formats.ts";
import { print, printText } from "../output/stdout.ts";
import type { Listing, Order, Preview, Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";
import { UsageError } from "../usage_error.ts";

const WIDEST_KEY_COLUMN = 40;
const LONGEST_VALUE = 80;

export const listCommand: CommandDefinition<Selection & Order & FormatFlags & { keys?: boolean }> =
  {
    usage: "list <store>",
    about: "list or search keys and their values, which a terminal gets cut short",
    examples: [
      "./app.db --prefix orders --reverse --limit 10",
      "./app.db --prefix orders --where 'total > 500' --where 'paid = false'",
      "./app.db --contains ada@example.com --format plain",
      "valkey://localhost --keys",
    ],
    options: [
      new Option("--limit <keys>", "stop after this many").argParser(wholeNumber),
      new Option("--reverse", "from the last key to the first, on Deno KV"),
      new Option("--keys", "print only the keys").conflicts("format"),
      ...FORMAT_FLAGS,
      AT,
      ...SELECTION_FLAGS,
      ...FILTER_FLAGS,
    ],
    onlyReads: true,
    async run(session, { keys, reverse, limit, format, fields, ...selection }, operand: string) {
      const { json, limits } = session;
      checkFormatFlags({ format, fields });
      if (json && format) throw new UsageError("Give --json or --format, not both");
      // Where lines come without a pause, a progress line would only get mixed into them.
      const mayPause = selection.where || selection.contains || selection.match || format === "csv";
      const onProgress = mayPause ? limits.onProgress : undefined;
      using store = storeAt(operand, { ...session, limits: { ...limits, onProgress } });
      const listing = store.list(selection, { reverse, limit });
      if (format) {
        for await (const text of formatEntries(listing.entries(), { format, fields })) {
          if (!await printText(text, limits.signal)) break;
        }
        return true;
      }
      const pages = keys ? keyLines(listing, json) : json ? listing.json() : previewLines(listing);
      for await (const lines of pages) if (!await print(lines, limits.signal)) break;
      return true;
    },
  };

async function* keyLines(listing: Listing, json: boolean): AsyncGenerator<string[]> {
  for await (const keys of listing.keys()) yield keys.map(json ? keyJson : formatKey);
}

async function* previewLines(listing: Listing): AsyncGenerator<string[]> {
  const isCut = cutsValues();
  let width = 0;
  for await (const page of listing.previews(isCut)) {
    const keys = page.map(({ key }) => formatKey(key));
    width = Math.max(width, ...keys.map(({ length }) => length > WIDEST_KEY_COLUMN ? 0 : length));
    yield page.map((preview, index) => `${keys[index].padEnd(width)}  ${describe(preview, isCut)}`);
  }
}

function describe({ value, expiresAt }: Preview, isCut: boolean): string {
  const text = isCut ? shorten(value, LONGEST_VALUE) : value;
  return expiresAt === undefined ? text : `${text}  (expires ${timeUntil(expiresAt)})`;
}
