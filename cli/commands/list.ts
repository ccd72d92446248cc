import { Option } from "commander";
import type { CommandDefinition } from "../command.ts";
import { SELECTING, wholeNumber } from "../flags.ts";
import { keyJson, spellKey } from "../keys.ts";
import { timeUntil } from "../output/expiry.ts";
import { print } from "../output/stdout.ts";
import type { Glimpse, Listing, Order, Selection } from "../stores/store.ts";
import { storeAt } from "../stores/store_at.ts";

const WIDEST_KEY_COLUMN = 40;
const LONGEST_VALUE = 80;

export const listCommand: CommandDefinition<Selection & Order & { keys?: boolean }> = {
  usage: "list <store>",
  about: "list keys, with the start of their values",
  examples: ["./app.db --prefix orders --reverse --limit 10", "valkey://localhost --keys"],
  options: [
    new Option("--limit <keys>", "stop after this many").argParser(wholeNumber),
    new Option("--reverse", "from the last key to the first, on Deno KV"),
    new Option("--keys", "print only the keys"),
    ...SELECTING,
  ],
  onlyReads: true,
  async run({ json, limits }, { keys, reverse, limit, ...selection }, operand: string) {
    // The lines themselves show the progress.
    using store = storeAt(operand, { limits: { ...limits, onProgress: undefined } });
    const listing = store.list(selection, { reverse, limit });
    const pages = keys ? keyLines(listing, json) : json ? listing.json() : glimpseLines(listing);
    for await (const lines of pages) if (!await print(lines, limits.signal)) break;
    return true;
  },
};

async function* keyLines(listing: Listing, json: boolean): AsyncGenerator<string[]> {
  for await (const keys of listing.keys()) yield keys.map(json ? keyJson : spellKey);
}

async function* glimpseLines(listing: Listing): AsyncGenerator<string[]> {
  let width = 0;
  for await (const page of listing.glimpses()) {
    const keys = page.map(({ key }) => spellKey(key));
    width = Math.max(width, ...keys.map(({ length }) => length > WIDEST_KEY_COLUMN ? 0 : length));
    yield page.map((glimpse, index) => `${keys[index].padEnd(width)}  ${describe(glimpse)}`);
  }
}

function describe({ value, expiresAt }: Glimpse): string {
  const short = value.length > LONGEST_VALUE
    ? `${value.slice(0, LONGEST_VALUE - 1).replace(/\p{Surrogate}$/u, "")}…`
    : value;
  return expiresAt === undefined ? short : `${short}  (expires ${timeUntil(expiresAt)})`;
}
