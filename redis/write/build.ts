// Fills a draft, the temporary key that becomes the real one, with plain commands.
import { chunk } from "../../core/chunk.ts";
import { kindOf, refusal } from "../../core/failure.ts";
import { toBytes } from "../bytes.ts";
import {
  compareIds,
  MOST_ARGUMENTS,
  PART_ITEMS,
  partsOf,
  type RedisKey,
  type Row,
  type StreamGroup,
} from "../key/key.ts";
import type { RawCommand, RawReply } from "../store.ts";
import { ADD_COMMANDS, itemsOf } from "./commands.ts";
import type { Draft } from "./draft.ts";

/** False if there is no key to commit, because every field of a hash has expired. */
export async function build(draft: Draft, key: RedisKey): Promise<boolean> {
  const { type } = key;
  if (type === "stream") return await buildStream(draft, key).then(() => true);
  const expiring: Row[] = [];
  let length = 0;
  for await (const rows of partsOf(key)) {
    await draft.add(ADD_COMMANDS[type], [itemsOf(type, rows)]);
    length += type === "string" ? toBytes(rows[0][0]).length : rows.length;
    for (const [field, , at] of rows) if (at !== undefined) expiring.push([field, at]);
  }
  await draft.checkLength(type, length);
  if (expiring.length === 0) return type === "string" || length > 0;
  const sameTimes = Map.groupBy(expiring, ([, at]) => Number(at) + draft.to.clockAhead);
  await sendAll(draft, "expiry for hash fields", expireFields(draft, sameTimes));
  return true;
}

function* expireFields(draft: Draft, sameTimes: Map<number, Row[]>): Generator<RawCommand> {
  for (const [at, rows] of sameTimes) {
    for (const group of chunk(rows.map(([field]) => field), PART_ITEMS)) {
      yield ["HPEXPIREAT", draft.name, `${at}`, "FIELDS", `${group.length}`, ...group];
    }
  }
}

/**
 * A stream remembers its highest id, and pending ids, after those entries are deleted. Plain
 * commands can say so only by adding such an entry and deleting it again.
 */
async function buildStream(draft: Draft, key: RedisKey): Promise<void> {
  const { name } = draft;
  const { lastId, groups, entriesAdded, maxDeletedId } = key.stream!;
  const remembered = new Set([
    lastId,
    ...groups.flatMap(({ pending }) => pending.map(([id]) => id)),
  ]);
  remembered.delete("0-0");
  const awaited = [...remembered].sort((a, b) => compareIds(b, a));
  const placeholders: string[] = [];
  let length = 0;

  /** The placeholders that belong before the entry `id`, or at the end. */
  function* placeholdersBefore(id?: string): Generator<Row> {
    while (awaited.length > 0 && (id === undefined || compareIds(awaited.at(-1)!, id) <= 0)) {
      const next = awaited.pop()!;
      if (next === id) return;
      placeholders.push(next);
      yield [next, "kvkit", "placeholder"];
    }
  }

  for await (const rows of partsOf(key)) {
    await addEntries(draft, rows.flatMap((row) => [...placeholdersBefore(`${row[0]}`), row]));
    length += rows.length;
  }
  for (const rows of chunk([...placeholdersBefore()], PART_ITEMS)) await draft.add("XADD", rows);
  if (length + placeholders.length === 0) {
    await draft.send([["XGROUP", "CREATE", name, "kvkit", "0", "MKSTREAM"]]);
    await draft.send([["XGROUP", "DESTROY", name, "kvkit"]]);
  }
  await draft.checkLength("stream", length + placeholders.length);

  const counters = ["ENTRIESADDED", `${entriesAdded}`, "MAXDELETEDID", `${maxDeletedId}`];
  for (const group of groups) await buildGroup(draft, group);
  for (const ids of chunk(placeholders, PART_ITEMS)) await draft.add("XDEL", [ids]);
  if (entriesAdded === undefined || maxDeletedId === undefined) return;
  // Upstash has no XSETID. Without the counters, only a group's lag is less exact.
  if (await draft.to.askIfSupported("XSETID", name, lastId, ...counters) === undefined) return;
  for (const { name: group, lastId, entriesRead } of groups) {
    if (entriesRead === undefined) continue;
    await draft.to.ask("XGROUP", "SETID", name, group, lastId, "ENTRIESREAD", `${entriesRead}`);
  }
}

/** An entry cannot be added in parts, so a host's limit on arguments fails its key. */
async function addEntries(draft: Draft, rows: Row[]): Promise<void> {
  try {
    await draft.add("XADD", rows);
  } catch (cause) {
    const wide = rows.find((row) => ["XADD", draft.name].length + row.length > MOST_ARGUMENTS);
    // If the whole store has failed, the next request will say so.
    if (!wide || kindOf(cause) !== "fault" || draft.to.operation.stopped.aborted) throw cause;
    throw refusal(
      `The destination refused a stream entry of ${(wide.length - 1) / 2} fields. Some hosts ` +
        `take only ${MOST_ARGUMENTS} arguments in a request`,
      { cause },
    );
  }
}

async function buildGroup(draft: Draft, { name, lastId, pending }: StreamGroup): Promise<void> {
  await draft.to.ask("XGROUP", "CREATE", draft.name, name, lastId);
  const claims = pending.map(([id, consumer, deliveredAt, deliveries]): RawCommand => {
    const history = ["TIME", `${deliveredAt + draft.to.clockAhead}`, "RETRYCOUNT", `${deliveries}`];
    return ["XCLAIM", draft.name, name, consumer, "0", id, ...history, "FORCE", "JUSTID"];
  });
  const claimed = await sendAll(draft, "way to restore pending entries", claims);
  if (claimed.flat().length !== pending.length) {
    throw refusal("The destination did not take the stream's pending entries");
  }
}

async function sendAll(draft: Draft, need: string, commands: Iterable<RawCommand>) {
  const replies: RawReply[] = [];
  try {
    for (const run of chunk([...commands], PART_ITEMS)) replies.push(...await draft.send(run));
  } catch (cause) {
    if (kindOf(cause) !== "unsupported") throw cause;
    throw refusal(`The destination has no ${need}`, { cause });
  }
  return replies as unknown[];
}
