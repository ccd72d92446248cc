import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import * as commands from "./commands.ts";
import type { Flags } from "./flags.ts";
import { reportError, reportOutcome } from "./report.ts";
import { progressLine, say } from "./terminal.ts";
import { UsageError } from "./usage_error.ts";

const STORES = `
A store is a Deno KV file, an http(s) KV Connect URL, a valkey(s):// or
redis(s):// URL (of any one node, for a cluster), or upstash://HOST.

Tokens come from DENO_KV_ACCESS_TOKEN and UPSTASH_REDIS_REST_TOKEN. For copy and
pull, KVKIT_FROM_TOKEN and KVKIT_TO_TOKEN give each end its own.`;

const OPTIONS = {
  prefix: new Option("--prefix <part>", "only keys under this; on Deno KV, repeat for each part")
    .argParser((part, parts: string[] = []) => [...parts, part]),
  prefixJson: new Option("--prefix-json <parts>", `a Deno KV prefix with typed parts: '["user",7]'`)
    .conflicts("prefix"),
  match: new Option("--match <glob>", "only Valkey or Upstash keys that match").conflicts("prefix"),
  output: new Option("-o, --output <file>", "write to this file, which appears only when complete"),
  overwrite: new Option("--overwrite", "replace keys that exist, instead of skipping them"),
  expireIn: new Option("--expire-in <ms>", "make the Deno KV entries expire").argParser(
    wholeNumber,
  ),
  allowEmpty: new Option("--allow-empty", "accept a remote that has no keys at all"),
  yes: new Option("-y, --yes", "do not ask"),
  dryRun: new Option("--dry-run", "show what would go, and change nothing"),
  json: new Option("--json", "print the result as JSON on stdout"),
  timeout: new Option("--timeout <seconds>", "give up on a silent store (default: 30)")
    .argParser(wholeNumber),
  concurrency: new Option("--concurrency <batches>", "batches in flight at once (default: 16)")
    .argParser(wholeNumber),
} satisfies Record<keyof Flags, Option>;

interface Definition {
  usage: string;
  about: string;
  flags: (keyof Flags)[];
  run(context: commands.Context, ...operands: string[]): Promise<commands.Outcome>;
  verb?: string;
}

const DEFINITIONS: Definition[] = [{
  usage: "count <store>",
  about: "count keys",
  flags: ["prefix", "prefixJson", "match"],
  run: commands.count,
}, {
  usage: "export <store>",
  about: "write a Deno KV backup, to stdout unless -o is given",
  flags: ["prefix", "prefixJson", "output"],
  run: commands.exportTo,
  verb: "exported",
}, {
  usage: "import <store> <file>",
  about: "restore a Deno KV backup; the file - is stdin",
  flags: ["overwrite", "expireIn"],
  run: commands.importFrom,
  verb: "imported",
}, {
  usage: "copy <from> <to>",
  about: "copy Deno KV to Deno KV, or among Valkey and Upstash",
  flags: ["prefix", "prefixJson", "match", "overwrite", "expireIn"],
  run: commands.copyBetween,
  verb: "copied",
}, {
  usage: "pull <url> <file>",
  about: "replace a local Deno KV file's data with a remote's",
  flags: ["prefix", "prefixJson", "allowEmpty", "expireIn", "yes", "dryRun"],
  run: commands.pull,
  verb: "written",
}, {
  usage: "wipe <store>",
  about: "delete every key",
  flags: ["yes", "dryRun"],
  run: commands.wipe,
  verb: "deleted",
}];

/** Runs the command line, and gives its exit code. */
export async function main(args: string[]): Promise<number> {
  let exitCode = 0;
  const program = new Command("kvkit")
    .description("Bulk work on Deno KV, Valkey and Upstash")
    .addHelpText("afterAll", STORES)
    .configureOutput({ outputError: (text) => say(oneLine(text)) })
    .exitOverride();
  for (const definition of DEFINITIONS) {
    const command = program.command(definition.usage).description(definition.about);
    for (const flag of [...definition.flags, "json", "timeout", "concurrency"] as const) {
      command.addOption(OPTIONS[flag]);
    }
    command.action(async () => void (exitCode = await run(definition, command)));
  }
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return error.exitCode === 0 ? 0 : 2;
  }
  return exitCode;
}

async function run(definition: Definition, command: Command): Promise<number> {
  const flags = command.opts<Flags>();
  const interrupt = new AbortController();
  Deno.addSignalListener("SIGINT", () => {
    if (interrupt.signal.aborted) Deno.exit(1);
    interrupt.abort(new Error("Interrupted"));
  });
  const { timeout, concurrency } = flags;
  const onProgress = progressLine(command.name());
  const options = { signal: interrupt.signal, timeout, concurrency, onProgress };
  try {
    const outcome = await definition.run({ flags, options }, ...command.args);
    reportOutcome(outcome, flags, definition.verb);
    return outcome.ok ? 0 : 1;
  } catch (error) {
    reportError(error, flags);
    return error instanceof UsageError ? 2 : 1;
  }
}

function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, 1 or more.");
}

function oneLine(parserError: string): string {
  return `kvkit: ${parserError.replace(/^error: /, "").trim().replaceAll("\n", " ")}`;
}
