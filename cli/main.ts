import { Command, CommanderError } from "commander";
import config from "../deno.json" with { type: "json" };
import type { CommandDefinition, Session } from "./command.ts";
import { backupCommand } from "./commands/backup.ts";
import { copyCommand } from "./commands/copy.ts";
import { countCommand } from "./commands/count.ts";
import { databasesCommand } from "./commands/databases.ts";
import { deleteCommand } from "./commands/delete.ts";
import { diffCommand } from "./commands/diff.ts";
import { dropCommand } from "./commands/drop.ts";
import { exportCommand } from "./commands/export.ts";
import { getCommand } from "./commands/get.ts";
import { historyCommand } from "./commands/history.ts";
import { importCommand } from "./commands/import.ts";
import { listCommand } from "./commands/list.ts";
import { pullCommand } from "./commands/pull.ts";
import { queueCommand } from "./commands/queue.ts";
import { restoreCommand } from "./commands/restore.ts";
import { serveCommand } from "./commands/serve.ts";
import { setCommand } from "./commands/set.ts";
import { treeCommand } from "./commands/tree.ts";
import { undoCommand } from "./commands/undo.ts";
import { uiCommand } from "./commands/ui.ts";
import { wipeCommand } from "./commands/wipe.ts";
import { COMMON_FLAGS } from "./flags.ts";
import { reportError } from "./output/report.ts";
import { clearProgress, progressLine, say } from "./output/terminal.ts";
import { UsageError } from "./usage_error.ts";

const COMMANDS: CommandDefinition[] = [
  uiCommand,
  treeCommand,
  listCommand,
  getCommand,
  countCommand,
  setCommand,
  deleteCommand,
  wipeCommand,
  backupCommand,
  historyCommand,
  restoreCommand,
  undoCommand,
  exportCommand,
  importCommand,
  copyCommand,
  pullCommand,
  diffCommand,
  queueCommand,
  databasesCommand,
  dropCommand,
  serveCommand,
];

const STORES = `
Stores:
  ./app.db                    a Deno KV file; or a backup or an export, to read
  https://HOST/PATH           a remote Deno KV (KV Connect)
  valkey://HOST:PORT          the own keys of Valkey or Redis, or of a cluster;
                              also valkeys://, redis:// and rediss://
  valkey://HOST?master=NAME   the primary that this sentinel names
  upstash://HOST              Upstash
  kv+valkey://HOST:PORT#NAME  a Deno KV database on any of those servers;
                              either kv+ or #NAME is enough

Where a server holds the default database, its plain address needs kv+ or
--redis-keys, to say which is meant.

Tokens come from DENO_KV_ACCESS_TOKEN and UPSTASH_REDIS_REST_TOKEN. For copy, pull
and diff, KVKIT_FROM_TOKEN and KVKIT_TO_TOKEN give each end its own.`;

const STOP_SIGNALS: Deno.Signal[] = [
  "SIGINT",
  Deno.build.os === "windows" ? "SIGBREAK" : "SIGTERM",
];

/** Runs the command line, and gives its exit code. */
export async function main(args: string[]): Promise<number> {
  let exitCode = 0;
  const program = new Command("kvkit")
    .description("Look into, fix, back up and move Deno KV, Valkey and Upstash")
    .version(config.version)
    .addHelpText("afterAll", STORES)
    .configureOutput({ outputError: (text) => say(oneLine(text)) })
    .exitOverride();
  for (const definition of COMMANDS) {
    const command = program.command(definition.usage).description(definition.about);
    for (const option of [...definition.options, ...COMMON_FLAGS]) command.addOption(option);
    const examples = definition.examples.map((rest) => `\n  kvkit ${command.name()} ${rest}`);
    command.addHelpText("after", `\nExamples:${examples.join("")}`);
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

async function run(definition: CommandDefinition, command: Command): Promise<number> {
  const { json = false, redisKeys = false, at, timeout = 30, concurrency, ...flags } = command
    .opts();
  using interruption = listenForStop();
  const { takeFirstStop } = interruption;
  const onProgress = progressLine(command.name());
  const limits = { signal: interruption.signal, timeout, concurrency, onProgress };
  try {
    const session = { json, limits, redisKeys, at, takeFirstStop };
    return await definition.run(session, flags, ...command.args) ? 0 : 1;
  } catch (error) {
    await reportError(error, json, definition);
    return error instanceof UsageError ? 2 : 1;
  } finally {
    clearProgress();
  }
}

/** The first signal lets the command clean up. A second one ends the process. */
function listenForStop(): { signal: AbortSignal } & Pick<Session, "takeFirstStop"> & Disposable {
  const interrupt = new AbortController();
  let taken: AbortController | undefined;
  const stop = () => {
    if (taken && !taken.signal.aborted) {
      say("Making the last pass. Ctrl-C again cancels it.");
      return taken.abort();
    }
    if (interrupt.signal.aborted) Deno.exit(1);
    interrupt.abort(new Error("Interrupted"));
  };
  for (const name of STOP_SIGNALS) Deno.addSignalListener(name, stop);
  return {
    signal: interrupt.signal,
    takeFirstStop: () => (taken ??= new AbortController()).signal,
    [Symbol.dispose]: () => STOP_SIGNALS.forEach((name) => Deno.removeSignalListener(name, stop)),
  };
}

function oneLine(parserError: string): string {
  const reason = parserError.replace(/^error: /, "").trim().replaceAll("\n", " ");
  // An unknown option's value may be a secret, as in --token=….
  return `kvkit: ${reason.replace(/^(unknown option '--[^=']*)=.*'/, "$1'")}`;
}
