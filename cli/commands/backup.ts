import { Option } from "commander";
import { sourceFacts } from "../../kv/backup/history.ts";
import { backup, type FollowPass } from "../../kv/mod.ts";
import type { CommandDefinition } from "../command.ts";
import { checkOutput } from "../files.ts";
import { KV_SELECTION_FLAGS } from "../flags.ts";
import { limitsOf } from "../output/history.ts";
import { messageOf, reportResult } from "../output/report.ts";
import { pluralize, say } from "../output/terminal.ts";
import { parseKvAddress } from "../stores/address.ts";
import { kvSelectors } from "../stores/kv/selection.ts";
import { openStore } from "../stores/open.ts";
import type { Selection } from "../stores/store.ts";
import { formatTime, parseKeep, timeZone } from "../time.ts";

export const backupCommand: CommandDefinition<Selection & { follow?: boolean; keep?: number }> = {
  usage: "backup <store> <file>",
  about: "add the present state of Deno KV to a backup, with its queue, or keep recording it",
  examples: [
    "./app.db app.backup --follow",
    "kv+valkey://localhost app.backup --exclude sessions --keep 90d",
  ],
  options: [
    new Option("--follow", "add a restore point after each change, until Ctrl-C"),
    new Option("--keep <time>", "drop older history; the file remembers it (default: 30d)")
      .argParser(parseKeep),
    ...KV_SELECTION_FLAGS,
  ],
  onlyReads: true,
  async run(session, { follow: follows, keep, ...selection }, operand: string, path: string) {
    const address = parseKvAddress(operand);
    const { selector, exclude } = kvSelectors(selection);
    const { prefix, prefixJson, match, only } = selection;
    await checkOutput(path, operand);
    using store = await openStore(address, session);
    const follow = follows ? session.takeFirstStop() : undefined;
    const result = await backup(store.kv, path, {
      ...session.limits,
      // What is not given is what the file remembers.
      ...(prefix ?? prefixJson ?? match ?? only) !== undefined && { selector },
      ...selection.exclude && { exclude },
      keep,
      follow,
      onPass: passReporter(path, follow),
    });
    if (session.json) return await reportResult(result, "recorded", session);
    if (!result.ok) await reportResult(result, "recorded", session);
    say(`The backup reaches up to ${formatTime(result.at)} (${timeZone()}).`);
    return result.ok;
  },
};

/** Says what the first pass did, and after that only what goes wrong and when that is over. */
function passReporter(path: string, follow?: AbortSignal): (pass: FollowPass) => void {
  let isFirst = true;
  let lastFailure = "";
  let lastWarning: string | undefined;
  return ({ count, deleted, messages, warning, error }) => {
    const failure = error ? messageOf(error) : "";
    const now = formatTime(new Date());
    if (failure && failure !== lastFailure) {
      say(`${now}  Not recording, and trying again: ${failure}`);
    }
    if (!failure && lastFailure) say(`${now}  Recording again.`);
    if (warning && warning !== lastWarning) say(`${now}  Warning: ${warning}.`);
    [lastFailure, lastWarning] = [failure, warning];
    if (error || !isFirst) return;

    isFirst = false;
    const changes = [pluralize(count, "new or changed key"), pluralize(deleted, "deletion")];
    if (messages !== undefined) changes.push(`and ${pluralize(messages, "change")} to the queue`);
    say(`Recorded ${changes.join(", ")}.`);
    limitsOf(sourceFacts(path)).forEach(say);
    if (follow?.aborted === false) say("Following: each change adds a point. Ctrl-C ends it.");
  };
}
