import { Option } from "commander";
import { WrittenSince } from "../../kv/backup/undo.ts";
import { type KeyChange, undoChanges, type UndoOptions } from "../../kv/mod.ts";
import type { CommandDefinition } from "../command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "../confirm.ts";
import { filterOf, sayWarnings } from "../filter.ts";
import { CONFIRM_FLAGS, FILTER_FLAGS, KV_SELECTION_FLAGS, wholeNumber } from "../flags.ts";
import { formatKey, keyInJson } from "../keys.ts";
import { DIFFERENCES_SHOWN } from "../output/differences.ts";
import { sayGap } from "../output/history.ts";
import { reportResult } from "../output/report.ts";
import { print } from "../output/stdout.ts";
import { formatCount, pluralize, say } from "../output/terminal.ts";
import { describeValues, type Held, valueJson } from "../output/value_changes.ts";
import { parseKvAddress } from "../stores/address.ts";
import { kvSelectors } from "../stores/kv/selection.ts";
import { openStore } from "../stores/open.ts";
import type { Selection } from "../stores/store.ts";
import { formatTime, parseTime, timeZone } from "../time.ts";
import { UsageError } from "../usage_error.ts";

type Flags = Selection & ConfirmFlags & {
  from: Date;
  to?: Date;
  eachVersion?: boolean;
  limit: number;
};
type Result = Awaited<ReturnType<typeof undoChanges>>;

const ACTIONS = { added: "delete", changed: "revert", deleted: "restore" };

export const undoCommand: CommandDefinition<Flags> = {
  usage: "undo <backup> <store>",
  about: "put back the keys that changed in a time, except those that have been written since",
  examples: [
    "app.backup ./app.db --from 14:04 --to 14:39 --prefix orders --dry-run",
    "app.backup kv+valkey://localhost --from '1h ago' --where 'total = 0' --each-version",
  ],
  options: [
    new Option("--from <time>", "keys go back to what they were at this time")
      .argParser((text) => parseTime(text)).makeOptionMandatory(),
    new Option("--to <time>", "the end of the changes to undo (default: the latest point)")
      .argParser((text) => parseTime(text)),
    new Option("--each-version", "take back only a key's last versions that match the conditions"),
    new Option(
      "--limit <keys>",
      "show the values of this many keys before it asks, or in a dry run",
    )
      .argParser(wholeNumber).default(DIFFERENCES_SHOWN),
    ...CONFIRM_FLAGS,
    ...KV_SELECTION_FLAGS,
    ...FILTER_FLAGS,
  ],
  async run(session, flags, path: string, operand: string) {
    const { from, to, eachVersion, limit, yes, dryRun, ...selection } = flags;
    const { json, limits } = session;
    const address = parseKvAddress(operand);
    const filter = filterOf(selection);
    if (to && to < from) throw new UsageError("--to is earlier than --from");
    if (eachVersion && !filter) throw new UsageError("--each-version needs --where or --contains");
    requireTerminalOrYes(flags);
    const preview = new Preview(dryRun || !yes ? limit : 0);
    const options: UndoOptions = {
      ...limits,
      ...kvSelectors(selection),
      from,
      to,
      eachVersion,
      filter: filter && (({ key, last }) => filter.matches({ key, value: last })),
    };
    using store = await openStore(address, session);
    const undo = (more: Partial<UndoOptions>) =>
      undoChanges(path, store.kv, { ...options, ...more });

    let result = await undo({ dryRun: dryRun || !yes, onChange: preview.add });
    if (!json || !dryRun) {
      await (dryRun ? print(preview.lines(), limits.signal) : preview.lines().forEach(say));
    }
    say(
      `The changes are those from ${formatTime(result.from)} to ${
        formatTime(result.to)
      } (${timeZone()}).`,
    );
    sayGap(result.from, from);
    sayGap(result.to, to);
    if (!to) {
      say("To run it again on the same changes, and not on later ones, give that end as --to.");
    }
    sayWarnings(filter);
    if (!eachVersion) preview.sayRepeated();
    if (!dryRun && !yes && result.count > 0) {
      const left = result.ok
        ? ""
        : `, and ${formatCount(result.failedKeys.length)} left as they are`;
      await confirmPlan(
        session,
        flags,
        `${pluralize(result.count)} of ${address.name} will be put back${left}`,
        result.count,
      );
      // What the recorder has added while the user was asked is not what the user agreed to.
      result = await undo({ to: result.to });
    }
    if (json) {
      return await reportResult({ ...result, ...dryRun && preview.toJSON() }, "put back", {
        json,
        dryRun,
      });
    }
    return await report(result, dryRun);
  },
};

/** Every key that was written since is named, since each needs a decision. */
async function report(result: Result, dryRun?: boolean): Promise<boolean> {
  const { failedKeys = [], errors = [], count, skipped } = result;
  const conflicts = failedKeys.filter((_, at) => errors[at] instanceof WrittenSince);
  await print(conflicts.map((key) => `written since  ${formatKey(key)}`));
  failedKeys.forEach((key, at) =>
    errors[at] instanceof WrittenSince || say(`${formatKey(key)}: ${errors[at].message}`)
  );
  const others = Object.entries({
    "back already": skipped,
    "written since and left alone": conflicts.length,
    failed: failedKeys.length - conflicts.length,
  }).flatMap(([name, number]) => number > 0 ? `, ${formatCount(number)} ${name}` : []);
  say(`${formatCount(count)} ${dryRun ? "would be " : ""}put back${others.join("")}.`);
  if (dryRun) say("Dry run: nothing was changed.");
  return result.ok;
}

/** The first of the changes that are to be undone. */
class Preview {
  readonly #limit: number;
  readonly #first: KeyChange[] = [];
  #total = 0;
  #repeated = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  readonly add: UndoOptions["onChange"] = (change) => {
    if (change.outcome !== "undo") return;
    if (++this.#total <= this.#limit) this.#first.push(change);
    if (change.writes > 1) this.#repeated++;
  };

  /** Each arrow leads from the value that a key has now to the one that it gets back. */
  lines(): string[] {
    const lines = this.#first.flatMap((change) => {
      const [before, after] = sidesOf(change);
      return [
        `${ACTIONS[change.kind].padEnd(7)}  ${formatKey(change.key)}`,
        ...describeValues(after, before),
      ];
    });
    const more = this.#limit > 0 ? this.#total - this.#first.length : 0;
    return more > 0 ? [...lines, `…and ${formatCount(more)} more; --limit shows them.`] : lines;
  }

  sayRepeated(): void {
    if (this.#repeated === 0) return;
    say(
      `${pluralize(this.#repeated)} got several versions in that time, which all go. To keep the ` +
        "good ones that came before the damage, use --where with --each-version.",
    );
  }

  toJSON(): { changes: object[] } {
    const changes = this.#first.map((change) => {
      const [before, after] = sidesOf(change).map((side) => side && valueJson(side.value));
      return { key: keyInJson(change.key), kind: change.kind, before, after };
    });
    return { changes };
  }
}

function sidesOf({ kind, before, after }: KeyChange): Held[] {
  return [
    kind === "added" ? undefined : { value: before },
    kind === "deleted" ? undefined : { value: after },
  ];
}
