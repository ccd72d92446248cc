import { BulkError } from "../core/bulk/bulk_error.ts";
import { writeValue } from "../kv/backup/write_entry.ts";
import type { Outcome } from "./commands.ts";
import type { Flags } from "./flags.ts";
import { clearProgress, formatCount, printable, say, withoutLogins } from "./terminal.ts";

const FAILURES_SHOWN = 20;

type Failures = Pick<Outcome, "failedKeys" | "errors">;

/** `verb` says what happened to the keys counted. Without one, the count is the answer itself. */
export function reportOutcome(outcome: Outcome, { json }: Flags, verb?: string): void {
  clearProgress();
  if (json) return printJson({ ...outcome, ...failuresAsJson(outcome) });
  if (!verb) return console.log(String(outcome.count));
  if (outcome.dryRun) return say("Dry run: nothing was changed.");
  listFailures(outcome);
  const { count, skipped, deleted, failedKeys } = outcome;
  const others = Object.entries({ skipped, deleted, failed: failedKeys?.length })
    .flatMap(([name, number]) => number ? `, ${formatCount(number)} ${name}` : []);
  say(`${formatCount(count)} ${verb}${others.join("")}.`);
}

export function reportError(error: unknown, { json }: Flags): void {
  const message = error instanceof Error ? error.message : String(error);
  const tally = error instanceof BulkError &&
    { applied: error.applied, unknown: error.unknown, ...failuresAsJson(error) };
  if (json) printJson({ ok: false, error: withoutLogins(message), ...tally });
  say(`kvkit: ${message.replace(/\s*\n\s*/g, " ")}`);
}

function listFailures({ failedKeys = [], errors = [] }: Failures): void {
  for (const [index, key] of failedKeys.slice(0, FAILURES_SHOWN).entries()) {
    say(`${printKey(key)}: ${errors[index].message}`);
  }
  const more = failedKeys.length - FAILURES_SHOWN;
  if (more > 0) say(`…and ${formatCount(more)} more; --json lists all.`);
}

function printKey(key: Deno.KvKey | string): string {
  return typeof key === "string"
    ? JSON.stringify(key)
    : Deno.inspect(key, { breakLength: Infinity, compact: true });
}

/** Keys are spelt as `--prefix-json` takes them. */
function failuresAsJson({ failedKeys, errors }: Failures): object {
  const toJson = (part: Deno.KvKeyPart) =>
    typeof part === "string" || typeof part === "boolean" || Number.isFinite(part)
      ? part
      : JSON.parse(writeValue(part));
  return {
    failedKeys: failedKeys?.map((key) => typeof key === "string" ? key : key.map(toJson)),
    errors: errors?.map(({ message }) => message),
  };
}

function printJson(value: object): void {
  console.log("%s", printable(JSON.stringify(value)));
}
