import { Option } from "commander";
import { unlessAborted } from "../../core/promises.ts";
import { openQueue } from "../../kv/address/open_store.ts";
import {
  countMessages,
  deleteMessages,
  listMessages,
  type MessageState,
  type QueueMessage,
  retryMessages,
} from "../../kv/mod.ts";
import { MESSAGE_STATES } from "../../kv/database/queue.ts";
import type { Filter, FilterTerms } from "../../kv/search/filter.ts";
import type { CommandDefinition, Session } from "../command.ts";
import { type ConfirmFlags, confirmPlan, requireTerminalOrYes } from "../confirm.ts";
import { filterOf, sayWarnings } from "../filter.ts";
import { AT, CONFIRM_FLAGS, FILTER_FLAGS, notEmpty, repeatable, wholeNumber } from "../flags.ts";
import { describeCounts, describeMessage, messageJson } from "../output/messages.ts";
import { reportResult } from "../output/report.ts";
import { print } from "../output/stdout.ts";
import { formatCount, pluralize, say } from "../output/terminal.ts";
import { parseAddress } from "../stores/address.ts";
import { notForRedisKeys, UsageError } from "../usage_error.ts";
import { openStore } from "../stores/open.ts";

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

export const queueCommand: CommandDefinition<Listing & ChangeFlags & ConfirmFlags & FilterTerms> = {
  usage: "queue <store>",
  about: "show the messages of a Deno KV queue, or retry or delete some",
  examples: [
    "./app.db",
    "kv+valkey://localhost --state failed --all",
    "kv+valkey://localhost --retry failed --where 'kind = invoice'",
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
    AT,
    ...FILTER_FLAGS,
    ...CONFIRM_FLAGS,
  ],
  async run(session, flags, operand: string) {
    const { limits } = session;
    const address = parseAddress(operand);
    const filter = filterOf(flags);
    const chosen = flags.retry ?? flags.delete;
    const states = MESSAGE_STATES.filter((state) => chosen?.includes(state));
    if (flags.retry && states.some((state) => state === "waiting" || state === "running")) {
      throw new UsageError("Only failed and delayed messages can be retried");
    }
    if (states.length > 0) {
      if (chosen!.length > 1) throw new UsageError("Give one state, or any number of ids");
      requireTerminalOrYes(flags);
    } else if (chosen && filter) {
      throw new UsageError("A condition goes with a state, and not with ids");
    }
    if (address.kind !== "file" && !address.database) {
      throw notForRedisKeys("queue takes a Deno KV file, or a database");
    }
    using store = await openStore(address, session, openQueue);
    const { kv } = store;
    if (!chosen) return await unlessAborted(show(session, kv, flags, filter), limits.signal);

    const [state] = states;
    const verb = flags.retry ? "retried" : "deleted";
    const matchingIds = () =>
      unlessAborted(idsOf(matching(session, kv, state, filter)), limits.signal);
    if (state || flags.dryRun) {
      const counting = filter
        ? matchingIds().then(({ length }) => length)
        : state
        ? countMessages({ kv }).then((counts) => counts[state])
        : countOf(kv, chosen, verb === "retried");
      const count = await unlessAborted(counting, limits.signal);
      sayWarnings(filter, "message");
      const messages = pluralize(count, state ? `${state} message` : "message");
      const plan = `${messages} of ${address.name} will be ${verb}`;
      if (!await confirmPlan(session, flags, plan, count)) return true;
    }
    // They are found again, since a message may have left its state while the user was asked.
    const which = filter ? await matchingIds() : state ?? chosen;
    const steering = (flags.retry ? retryMessages : deleteMessages)(which, { kv });
    const count = await unlessAborted(steering, limits.signal);
    return await reportResult({ ok: true, count }, verb, session);
  },
};

async function* matching(
  { limits: { onProgress } }: Session,
  kv: Deno.Kv,
  state?: MessageState,
  filter?: Filter,
): AsyncGenerator<QueueMessage, void> {
  let done = 0;
  for await (const message of listMessages({ kv, state })) {
    if (filter && ++done % LINES_AT_ONCE === 0) onProgress?.({ done, failed: 0 });
    if (filter?.matchesMessage(message) ?? true) yield message;
  }
}

async function idsOf(messages: AsyncIterable<QueueMessage>): Promise<string[]> {
  return [...new Set(await Array.fromAsync(messages, ({ id }) => id))];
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
  session: Session,
  kv: Deno.Kv,
  { state, all, limit = all ? Infinity : USUAL_LIMIT }: Listing,
  filter?: Filter,
): Promise<boolean> {
  const { json, limits: { signal } } = session;
  const counts = await countMessages({ kv });
  const head = `${JSON.stringify({ ok: true, ...counts }).slice(0, -1)},"messages":[`;
  const lines = [json ? head : describeCounts(counts)];
  let shown = 0;
  const toLine = (message: QueueMessage) =>
    json ? (shown > 0 ? "," : "") + messageJson(message) : describeMessage(message);
  for await (const message of matching(session, kv, state, filter)) {
    lines.push(toLine(message));
    if (++shown === limit) break;
    if (lines.length === LINES_AT_ONCE && !await print(lines.splice(0), signal)) return true;
  }
  await print(json ? [...lines, "]}"] : lines, signal);
  sayWarnings(filter, "message");
  const total = state ? counts[state] : Object.values(counts).reduce((a, b) => a + b);
  const more = total - (filter?.tested ?? shown);
  if (shown === limit && more > 0) {
    say(`…and ${formatCount(more)} more${filter ? " to search" : ""}; --all lists them.`);
  }
  return true;
}
