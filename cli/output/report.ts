import { BulkError, type MultiCounts, type MultiResult } from "../../kv/mod.ts";
import type { CommandDefinition } from "../command.ts";
import { type Key, keyInJson, keyJson } from "../keys.ts";
import { printJson } from "./stdout.ts";
import { formatCount, pluralize, redactLogins, say } from "./terminal.ts";

const FAILURES_SHOWN = 20;

type Failures = Pick<MultiResult<Key>, "failedKeys" | "errors">;

/** Prints what a command did, and says whether all went well. `verb` follows the count of keys. */
export async function reportResult(
  result: MultiResult<Key>,
  verb: string,
  { json, dryRun }: { json: boolean; dryRun?: boolean },
): Promise<boolean> {
  if (json) await printJson({ ...result, ...failuresAsJson(result), dryRun });
  else {
    listFailures(result);
    const { count, skipped, expired, deleted, failedKeys } = result;
    const kept = deleted === undefined ? { skipped } : { unchanged: skipped };
    const others = Object.entries({ ...kept, expired, deleted, failed: failedKeys?.length })
      .flatMap(([name, number]) => number ? `, ${formatCount(number)} ${name}` : []);
    say(`${formatCount(count)} ${dryRun ? "would be " : ""}${verb}${others.join("")}.`);
    reportMessages(result, dryRun);
    if (dryRun) say("Dry run: nothing was changed.");
    else if (deleted === 0 && !result.ok) say("Nothing was deleted, because of these failures.");
  }
  return result.ok;
}

function reportMessages({ messages, messagesLeft }: MultiCounts, dryRun?: boolean): void {
  if (messages !== undefined) {
    say(`${pluralize(messages, "queued message")} ${dryRun ? "would be " : ""}copied.`);
  }
  if (!messagesLeft) return;
  say(`${pluralize(messagesLeft, "queued message")} left behind; copy --queue carries messages.`);
}

export async function reportError(
  error: unknown,
  json: boolean,
  { onlyReads, failureJson }: CommandDefinition,
): Promise<void> {
  const message = messageOf(onlyReads ? unwrapBulkError(error) : error);
  say(`kvkit: ${message.replace(/\s*\n\s*/g, " ")}`);
  if (!json) return;
  const tally = error instanceof BulkError &&
    { applied: error.applied, unknown: error.unknown, ...failuresAsJson(error) };
  // Printing can fail too, if the error was that stdout is closed or full.
  await printJson({ ok: false, error: redactLogins(message), ...tally, ...failureJson })
    .catch(() => {});
}

export function unwrapBulkError(error: unknown): unknown {
  return error instanceof BulkError ? unwrapBulkError(error.cause) : error;
}

/** The library's advice names options and functions, for which the command line has flags. */
export function messageOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return message.replace("set allowEmpty", "add --allow-empty")
    .replace(/load the array at (\S*[^\s.])/, "add --path $1")
    .replace(/^Line \d+: longer than \d+ MB/, "$&; --path loads one array of a larger document")
    .replace("file, use copy", "file, use kvkit copy FILE STORE")
    .replace("give a whole entry", "give what get --json printed for it")
    .replace(
      "through jsonRecords(), one on each line",
      "with --key, one on each line or in one array",
    );
}

function listFailures({ failedKeys = [], errors = [] }: Failures): void {
  for (const [index, key] of failedKeys.slice(0, FAILURES_SHOWN).entries()) {
    // An empty key stands for a line that names none, and for lines that are missing.
    say((key !== "" && keyJson(key) !== "[]" ? `${printKey(key)}: ` : "") + errors[index].message);
  }
  const more = failedKeys.length - FAILURES_SHOWN;
  if (more > 0) say(`…and ${formatCount(more)} more; --json lists all.`);
}

function printKey(key: Key): string {
  if (!Array.isArray(key)) return keyJson(key);
  return Deno.inspect(key, { breakLength: Infinity, compact: true });
}

function failuresAsJson({ failedKeys, errors }: Failures): object {
  return {
    failedKeys: failedKeys?.map(keyInJson),
    errors: errors?.map(({ message }) => message),
  };
}
