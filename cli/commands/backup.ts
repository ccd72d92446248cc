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
    follow?.addEventListener("abort", () => say("Making the last pass. Ctrl-C again cancels it."));
    const passes = new Passes(path, follow);
    const result = await backup(store.kv, path, {
      ...session.limits,
      // What is not given is what the file remembers.
      ...(prefix ?? prefixJson ?? match ?? only) !== undefined && { selector },
      ...selection.exclude && { exclude },
      keep,
      follow,
      onPass: passes.report,
    });
    if (session.json) return await reportResult(result, "recorded", session);
    if (!result.ok) await reportResult(result, "recorded", session);
    say(`The backup reaches up to ${formatTime(result.at)} (${timeZone()}).`);
    return result.ok;
  },
};

/** Says what the first pass did, and after that only what goes wrong and when that is over. */
class Passes {
  readonly #path: string;
  readonly #follow?: AbortSignal;
  #isFirst = true;
  #lastFailure = "";
  #lastWarning?: string;

  constructor(path: string, follow?: AbortSignal) {
    this.#path = path;
    this.#follow = follow;
  }

  readonly report = ({ count, deleted, messages, warning, error }: FollowPass): void => {
    const failure = error ? messageOf(error) : "";
    const now = formatTime(new Date());
    if (failure && failure !== this.#lastFailure) {
      say(`${now}  Not recording, and trying again: ${failure}`);
    }
    if (!failure && this.#lastFailure) say(`${now}  Recording again.`);
    if (warning && warning !== this.#lastWarning) say(`${now}  Warning: ${warning}.`);
    [this.#lastFailure, this.#lastWarning] = [failure, warning];
    if (error || !this.#isFirst) return;
    this.#isFirst = false;
    const queue = messages === undefined
      ? ""
      : `, and ${pluralize(messages, "change")} to the queue`;
    say(
      `Recorded ${pluralize(count, "new or changed key")}, ${
        pluralize(deleted, "deletion")
      }${queue}.`,
    );
    limitsOf(sourceFacts(this.#path)).forEach(say);
    if (this.#follow?.aborted === false) {
      say("Following: each change adds a point. Ctrl-C ends it.");
    }
  };
}
