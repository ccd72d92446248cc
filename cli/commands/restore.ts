import { Option } from "commander";
import { sourceFacts } from "../../kv/backup/history.ts";
import { restorePoint, type RestoreResult } from "../../kv/backup/restore.ts";
import type { CommandDefinition, Session } from "../command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "../confirm.ts";
import { AT, CONFIRM_FLAGS, KV_SELECTION_FLAGS } from "../flags.ts";
import { keyInJson } from "../keys.ts";
import { sayKeys } from "../mirror_output.ts";
import { DIFFERENCES_SHOWN } from "../output/differences.ts";
import { reportResult } from "../output/report.ts";
import { formatCount, pluralize, say } from "../output/terminal.ts";
import { parseKvAddress } from "../stores/address.ts";
import { LazyKv } from "../stores/open.ts";
import { kvSelectors } from "../stores/kv/selection.ts";
import { openPoint } from "../stores/read_only.ts";
import type { Selection } from "../stores/store.ts";

type Flags = Selection & ConfirmFlags & { queue?: boolean; allowEmpty?: boolean };

export const restoreCommand: CommandDefinition<Flags> = {
  usage: "restore <backup> <store>",
  about: "make Deno KV, or a part of it, equal to a point of a backup",
  examples: [
    "app.backup kv+valkey://new-server",
    "app.backup ./app.db --at 14:04 --only settings --dry-run",
  ],
  options: [
    AT,
    new Option(
      "--queue",
      "restore the queue into a database that is not empty; jobs may run again",
    ),
    new Option("--allow-empty", "restore a point of which nothing is selected"),
    ...CONFIRM_FLAGS,
    ...KV_SELECTION_FLAGS,
  ],
  async run(session, flags, path: string, operand: string) {
    const { yes, dryRun, queue, allowEmpty, ...selection } = flags;
    const address = parseKvAddress(operand);
    const options = { ...session.limits, ...kvSelectors(selection), queue, allowEmpty };
    requireTerminalOrYes(flags);
    using point = await openPoint(path, session.at);
    if (queue && !sourceFacts(path).hasQueue) {
      throw new Error(`${path} holds no queue, because its source showed none`);
    }
    const facts = { at: point.at };

    if (dryRun || !yes) {
      // Nothing is created before the user has agreed.
      using existing = new LazyKv(address, { ...session, ifMissing: "empty" });
      const [writes, deletes]: Deno.KvKey[][] = [[], []];
      const plan = await restorePoint(point, (await existing.open()).kv, {
        ...options,
        dryRun: true,
        onWrite: (key) => void (writes.length < DIFFERENCES_SHOWN && writes.push(key)),
        onDelete: (key) => void (deletes.length < DIFFERENCES_SHOWN && deletes.push(key)),
      });
      if (!session.json || !dryRun) {
        sayKeys("write ", writes, plan.count);
        sayKeys("delete", deletes, plan.deleted);
      }
      if (dryRun || !plan.ok) {
        const keys = { writes: writes.map(keyInJson), deletes: deletes.map(keyInJson) };
        return await report(session, plan, { ...facts, ...keys }, true);
      }
      sayQueue(plan, "will be");
      const summary = `${pluralize(plan.count)} of ${address.name} will be written, and ` +
        `${formatCount(plan.deleted)} deleted`;
      await confirmPlan(session, flags, summary, plan.count);
    }
    using store = new LazyKv(address, { ...session, ifMissing: "create" });
    const result = await store.write(async () =>
      restorePoint(point, (await store.open()).kv, options)
    );
    return await report(session, result, facts);
  },
};

async function report(
  { json }: Session,
  result: RestoreResult,
  facts: object,
  dryRun?: boolean,
): Promise<boolean> {
  if (json) return await reportResult({ ...result, ...facts }, "restored", { json, dryRun });
  sayQueue(result, dryRun ? "would be" : "");
  const entries = { ...result, messages: undefined, messagesLeft: undefined };
  return await reportResult(entries, "restored", { json, dryRun });
}

function sayQueue({ messages, messagesDeleted, messagesLeft }: RestoreResult, tense: string): void {
  const counted = (count: number, verb: string) =>
    [pluralize(count, "queued message"), tense, verb].filter(Boolean).join(" ");
  if (messages) say(`${counted(messages, "restored")}.`);
  if (messagesDeleted) {
    say(`${counted(messagesDeleted, "deleted")}, which the point does not have.`);
  }
  if (!messagesLeft) return;
  const left = counted(messagesLeft, "left out");
  say(`${left}. --queue restores them, although they may have run since.`);
}
