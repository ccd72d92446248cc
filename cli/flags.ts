// The flags that several commands share.
import { InvalidArgumentError, Option } from "commander";
import { FieldPath } from "../kv/search/field_path.ts";
import { parseTime } from "./time.ts";

export function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, 1 or more.");
}

export function portNumber(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("It must be a number from 0 to 65535.");
}

/** An empty argument is most often a shell variable that was never set. */
export function notEmpty(text: string): string {
  if (text !== "") return text;
  throw new InvalidArgumentError("It is empty.");
}

export function repeatable<Item>(parse: (text: string) => Item) {
  return (text: string, earlier: Item[] = []) => [...earlier, parse(text)];
}

export function fieldPaths(text: string, earlier: FieldPath[] = []): FieldPath[] {
  try {
    return [...earlier, ...FieldPath.parseList(text)];
  } catch (error) {
    throw new InvalidArgumentError(`${(error as Error).message}.`);
  }
}

export const COMMON_FLAGS: Option[] = [
  new Option("--json", "print the result as JSON on stdout"),
  new Option("--timeout <seconds>", "give up on a silent store (default: 30)")
    .argParser(wholeNumber),
  new Option("--concurrency <batches>", "batches in flight at once (default: 16)")
    .argParser(wholeNumber),
];

/** For every command that can work on a server's own keys. It arrives in the `Session`. */
export const REDIS_KEYS: Option = new Option(
  "--redis-keys",
  "work on a server's own keys, although it holds a Deno KV database",
);

/** Parsed into a `Selection`. */
export const KV_SELECTION_FLAGS: Option[] = [
  new Option("--prefix <part>", "only keys under this; on Deno KV, repeat for each part")
    .argParser(repeatable(String)),
  new Option("--prefix-json <parts>", `a Deno KV prefix with typed parts: '["user",7]'`)
    .conflicts("prefix"),
  new Option("--match <pattern>", `a prefix such as '["t","*","orders"]', or a Redis key's glob`)
    .conflicts(["prefix", "prefixJson"]),
  new Option("--only <prefix>", "only keys under this first part or JSON prefix; repeatable")
    .argParser(repeatable(notEmpty)).conflicts(["prefix", "prefixJson", "match"]),
  new Option("--exclude <prefix>", "leave out the keys under this; repeatable")
    .argParser(repeatable(notEmpty)),
];

/** For a command that can also work on a server's own keys. */
export const SELECTION_FLAGS: Option[] = [...KV_SELECTION_FLAGS, REDIS_KEYS];

/** For every command that can read a backup. It arrives in the `Session`. */
export const AT: Option = new Option(
  "--at <time>",
  "of a backup, the point at this time, such as 14:04 or '10m ago' (default: the latest)",
).argParser((text) => parseTime(text));

/** Parsed into `FilterTerms`. */
export const FILTER_FLAGS: Option[] = [
  new Option("--where <condition>", "as in 'total > 500', with = != < <= > >= or ~; repeatable")
    .argParser(repeatable(String)),
  new Option("--contains <text>", "in the key or the value's text, in any letter case; repeatable")
    .argParser(repeatable(notEmpty)),
];

/** Parsed into `FormatFlags`. */
export const FORMAT_FLAGS: Option[] = [
  new Option(
    "--format <format>",
    "CSV or ordinary JSON lines; they lose types, and are not backups",
  )
    .choices(["csv", "plain"]),
  new Option("--fields <paths>", "with --format, only these fields, as in total,by.name")
    .argParser(fieldPaths),
];

/** Parsed into a list of `ExpiryRule`. */
export const EXPIRE_IN: Option = new Option(
  "--expire-in <[prefix=]ms>",
  "make the Deno KV entries expire, or those under a prefix; repeatable",
).argParser(repeatable((text) => {
  const sign = text.lastIndexOf("=");
  const prefix = sign < 0 ? undefined : notEmpty(text.slice(0, sign));
  return { prefix, ms: wholeNumber(text.slice(sign + 1)) };
}));

const DRY_RUN: Option = new Option(
  "--dry-run",
  "show what would happen, and change nothing",
);

const YES = new Option("-y, --yes", "do not ask");

/** Parsed into `ConfirmFlags`. */
export const CONFIRM_FLAGS: Option[] = [YES, DRY_RUN];

/** Parsed into `WriteFlags`, `ConfirmFlags` and `verify`. */
export const WRITE_FLAGS: Option[] = [
  new Option("--overwrite", "replace keys that exist, instead of skipping them"),
  new Option("--mirror", "write only what differs, and delete the keys that the source lacks"),
  EXPIRE_IN,
  ...CONFIRM_FLAGS,
  new Option("--verify", "then compare, and fail if a key is missing or differs")
    .conflicts("dryRun"),
];
