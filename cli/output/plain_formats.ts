// --format and --fields: entries as other programs read them.
import { plainJsonLines } from "../../formats/plain_json.ts";
import { contentOf, type PlainEntry } from "../../formats/plain_value.ts";
import type { FieldPath } from "../../kv/search/field_path.ts";
import { UsageError } from "../usage_error.ts";
import { say } from "./terminal.ts";

export interface FormatFlags {
  format?: "csv" | "plain";
  fields?: FieldPath[];
}

export function checkFormatFlags({ format, fields }: FormatFlags): void {
  if (fields && !format) throw new UsageError("--fields goes with --format csv or --format plain");
}

/** The text of `pages` in a format. It says which of `fields` no entry has. */
export async function* formatEntries(
  pages: AsyncIterable<PlainEntry[]>,
  { format, fields }: FormatFlags,
): AsyncGenerator<string, void> {
  const write = format === "csv" ? (await import("../../formats/csv.ts")).csvText : plainJsonLines;
  let unseen: FieldPath[] | undefined;
  async function* watched(): AsyncGenerator<PlainEntry[], void> {
    for await (const page of pages) {
      unseen = (unseen ?? fields)
        ?.filter((field) => page.every((entry) => field.valueIn(contentOf(entry)) === undefined));
      yield page;
    }
  }
  yield* write(watched(), fields);
  for (const { text } of unseen ?? []) say(`No entry has the field ${text}.`);
}
