import { Option } from "commander";
import { unlessAborted } from "../../core/unless_aborted.ts";
import {
  countMessages,
  deleteMessages,
  listMessages,
  type MessageState,
  type QueueMessage,
  retryMessages,
} from "../../kv/mod.ts";
import { MESSAGE_STATES } from "../../kv/database/queue.ts";
import type { CommandDefinition, Session } from "../command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "../confirm.ts";
import { CONFIRM_FLAGS, notEmpty, repeatable, wholeNumber } from "../flags.ts";
import { describeCounts, describeMessage, messageJson } from "../output/messages.ts";
import { reportResult } from "../output/report.ts";
import { print } from "../output/stdout.ts";
import { formatCount, pluralize, say } from "../output/terminal.ts";
import { parseAddress } from "../stores/address.ts";
import { openQueue } from "../stores/open.ts";
import { UsageError } from "../usage_error.ts";

const USUAL_LIMIT = 20;
const LINES_AT_ONCE = 500;
const LISTING = ["state", "limit", "all"];

interface Listing {
  state?: MessageState;
  limit?: number;
  all?: boolean;
}

interface ChangeFlags {
  retry?: string[];
  delete?: string[];
}

export const queueCommand: CommandDefinition<Listing & ChangeFlags & ConfirmFlags> = {
  usage: "queue <store>",
  about: "show the messages of a Deno KV queue, or retry or delete some",
  examples: [
    "./app.db",
    "kv+valkey://localhost --state failed --all",
    "kv+valkey://localhost --retry failed",
  ],
  options: [
    new Option("--state <state>", "list only the messages in this state").choices(MESSAGE_STATES),
    new Option("--limit <messages>", `list this many (default: ${USUAL_LIMIT})`)
      .argParser(wholeNumber),
    new Option("--all", "list every message").conflicts("limit"),
    new Option("--retry <state|id>", "make the failed, the delayed or one message due; repeatable")
      .argParser(repeatable(notEmpty)).conflicts([...LISTING, "delete"]),
    new Option("--delete <state|id>", "delete the messages in a state, or one; repeatable")
      .argParser(repeatable(notEmpty)).conflicts(LISTING),
    ...CONFIRM_FLAGS,
  ],
  async run(session, flags, operand: string) {
    const { limits } = session;
    const address = parseAddress(operand);
    const chosen = flags.retry ?? flags.delete;
    const states = MESSAGE_STATES.filter((state) => chosen?.includes(state));
    if (flags.retry && states.some((state) => state === "waiting" || state === "running")) {
      throw new UsageError("Only failed and delayed messages can be retried");
    }
    if (states.length > 0) {
      if (chosen!.length > 1) throw new UsageError("Give one state, or any number of ids");
      requireTerminalOrYes(flags);
    }
    if (address.kind !== "file" && !address.database) {
      throw new UsageError("queue takes a Deno KV file, or a database such as kv+valkey://HOST");
    }
    using store = await openQueue(address, { limits });
    const { kv } = store;
    if (!chosen) return await unlessAborted(show(session, kv, flags), limits.signal);

    const [state] = states;
    const verb = flags.retry ? "retried" : "deleted";
    if (state || flags.dryRun) {
      const counting = state ? countIn(kv, state) : countOf(kv, chosen, verb === "retried");
      const count = await unlessAborted(counting, limits.signal);
      const messages = pluralize(count, state ? `${state} message` : "message");
      const plan = `${messages} of ${address.name} will be ${verb}`;
      if (!await confirmPlan(session, flags, plan, count)) return true;
    }
    const steering = (flags.retry ? retryMessages : deleteMessages)(state ?? chosen, { kv });
    const count = await unlessAborted(steering, limits.signal);
    return await reportResult({ ok: true, count }, verb, session);
  },
};

async function countIn(kv: Deno.Kv, state: MessageState): Promise<number> {
  return (await countMessages({ kv }))[state];
}

async function countOf(kv: Deno.Kv, ids: string[], onlyRetriable: boolean): Promise<number> {
  const found = new Set<string>();
  for await (const { id, state } of listMessages({ kv })) {
    if (onlyRetriable && state !== "failed" && state !== "delayed") continue;
    if (ids.includes(id)) found.add(id);
  }
  return found.size;
}

async function show(
  { json, limits: { signal } }: Session,
  kv: Deno.Kv,
  { state, all, limit = all ? Infinity : USUAL_LIMIT }: Listing,
): Promise<boolean> {
  const counts = await countMessages({ kv });
  const head = `${JSON.stringify({ ok: true, ...counts }).slice(0, -1)},"messages":[`;
  const lines = [json ? head : describeCounts(counts)];
  let shown = 0;
  const toLine = (message: QueueMessage) =>
    json ? (shown > 0 ? "," : "") + messageJson(message) : describeMessage(message);
  for await (const message of listMessages({ kv, state })) {
    lines.push(toLine(message));
    if (++shown === limit) break;
    if (lines.length === LINES_AT_ONCE && !await print(lines.splice(0), signal)) return true;
  }
  await print(json ? [...lines, "]}"] : lines, signal);
  const more = (state ? counts[state] : Object.values(counts).reduce((a, b) => a + b)) - shown;
  if (shown === limit && more > 0) say(`…and ${formatCount(more)} more; --all lists them.`);
  return true;
}
