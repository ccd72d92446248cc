// What the command line says and asks around a mirror.
import type { MultiResult } from "../kv/mod.ts";
import type { Session } from "./command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "./confirm.ts";
import { formatKey, type Key, keyInJson } from "./keys.ts";
import { DIFFERENCES_SHOWN } from "./output/differences.ts";
import { messageOf, reportResult } from "./output/report.ts";
import { formatCount, pluralize, say } from "./output/terminal.ts";
import type { FollowOptions } from "./stores/store.ts";

/** Runs the mirror without writing, and tells `onDelete` each key that it would delete. */
type DryRun = (onDelete: (key: Key) => void) => Promise<MultiResult<Key>>;

/**
 * Shows what a mirror into `destination` would do, and asks, unless `yes` is given. It gives the
 * command's outcome if that ends here, as a dry run does, and otherwise nothing.
 */
export async function previewMirror(
  session: Session,
  confirmFlags: ConfirmFlags,
  { destination, verb }: { destination: string; verb: string },
  dryRun: DryRun,
): Promise<boolean | undefined> {
  requireTerminalOrYes(confirmFlags);
  if (confirmFlags.yes && !confirmFlags.dryRun) return undefined;
  const { json } = session;
  const first: Key[] = [];
  const plan = await dryRun((key) => void (first.length < DIFFERENCES_SHOWN && first.push(key)));
  const { count, deleted = 0 } = plan;
  if (!json || !confirmFlags.dryRun) sayKeys("delete", first, deleted);
  if (confirmFlags.dryRun || !plan.ok) {
    const result = deleted > 0 ? { ...plan, deletes: first.map(keyInJson) } : plan;
    return await reportResult(result, verb, { json, dryRun: true });
  }
  const summary = `${pluralize(deleted)} of ${destination} will be deleted, and ${
    formatCount(count)
  } written`;
  await confirmPlan(session, confirmFlags, summary, deleted);
}

/** Names the `first` of the `count` keys that `action` would be done to. */
export function sayKeys(action: string, first: Key[], count: number): void {
  for (const key of first) say(`${action}  ${formatKey(key)}`);
  if (count > first.length) say(`…and ${formatCount(count - first.length)} more`);
}

/** The options of a copy that follows until the first Ctrl-C, and tells the user how it goes. */
export function followOptions(session: Session): FollowOptions {
  const follow = session.takeFirstStop();
  let [isCaughtUp, saidWhole, lastFailure] = [false, false, ""];
  return {
    follow,
    onPass({ count, deleted, duration, whole, caughtUp, error }) {
      const failure = error ? messageOf(error) : "";
      if (failure && failure !== lastFailure) say(`Not caught up, and trying again: ${failure}`);
      lastFailure = failure;
      const seconds = `${(duration / 1000).toFixed(1)} s`;
      if (!error && !isCaughtUp) {
        say(`${formatCount(count)} written and ${formatCount(deleted)} deleted in ${seconds}.`);
      }
      if (caughtUp && whole && !saidWhole) {
        saidWhole = true;
        say(
          "This source cannot tell what has changed, so each pass reads all of it, with a long " +
            `rest between. The last pass will take about ${seconds} too.`,
        );
      }
      if (caughtUp && !isCaughtUp && !follow.aborted) {
        say(
          "Caught up, and following. To finish: stop the app, press Ctrl-C here for the last " +
            "pass, and then start the app on the destination.",
        );
      }
      isCaughtUp = caughtUp || (isCaughtUp && !error);
    },
  };
}
