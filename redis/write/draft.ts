import { allOnceSettled } from "../../core/promises.ts";
import { chunk } from "../../core/chunk.ts";
import { kindOf, refusal } from "../../core/failure.ts";
import { text, toBytes } from "../bytes.ts";
import { CLOCK_TOLERANCE_MS, type Endpoint } from "../endpoint.ts";
import { errorInScript } from "../error_reply.ts";
import {
  compareIds,
  type KeyType,
  LENGTH_COMMANDS,
  MOST_ARGUMENTS,
  PART_ITEMS,
  partsOf,
  type RedisKey,
  type Row,
  type StreamGroup,
} from "../key.ts";
import { tagFor } from "../slot.ts";
import type { RawArgument, RawCommand, RawReply } from "../store.ts";
import { ADD_COMMANDS, itemsOf, scriptWords, WRITE_PAGE } from "./scripts.ts";

/** If the process is killed, a draft removes itself after this long. */
const LIFETIME_MS = `${24 * 3600 * 1000}`;

/** A key that is built under another name, in the same slot, and renamed when it is whole. */
export class Draft {
  readonly to: Endpoint;
  readonly name: string;
  readonly #key: RawArgument;
  #mayExist = false;

  constructor(to: Endpoint, key: RawArgument) {
    this.to = to;
    this.#key = key;
    this.name = `${to.store.keyPrefix}kvkit-draft:{${tagFor(key)}}${crypto.randomUUID()}`;
  }

  /** Runs the command `name` on the draft once for each list of items, in order. */
  async add(name: string, lists: RawArgument[][]): Promise<void> {
    const commands = lists.map((items): RawCommand => [name, this.name, ...items]);
    const isRoutable = (command: RawCommand) => this.to.store.route(command) !== "none";
    if (commands.every(isRoutable)) return void await this.send(commands);
    for (const items of lists) await this.#kept([this.#addByScript(name, items)]);
  }

  /** Sends commands, each of which may be the one that makes the draft, in one tick. */
  send(commands: RawCommand[]): Promise<RawReply[]> {
    return this.#kept(commands.map((command) => this.to.ask(...command)));
  }

  /** A draft that is evicted is made anew by the next write, and only its length shows that. */
  async checkLength(type: KeyType, expected: number): Promise<void> {
    const length = Number(await this.to.ask(LENGTH_COMMANDS[type], this.name));
    if (length !== expected) throw dropped();
  }

  /** Renames the draft to the key, and gives the counter to add to. `expiresAt` is by the server's clock. */
  async commit(
    expiresAt: number | undefined,
    overwrite: boolean,
  ): Promise<"applied" | "skipped" | "expired"> {
    const { to, name } = this;
    if (expiresAt === undefined) await to.ask("PERSIST", name);
    else if (!Number(await to.ask("PEXPIREAT", name, `${expiresAt}`))) throw dropped();
    try {
      const reply = await to.write(overwrite ? "RENAME" : "RENAMENX", name, this.#key);
      this.#mayExist = text(reply) === "0";
      return this.#mayExist ? "skipped" : "applied";
    } catch (error) {
      if (kindOf(error) !== "refused" || Number(await to.ask("EXISTS", name))) throw error;
      const left = (expiresAt ?? Infinity) - to.clockAhead - Date.now();
      if (left > CLOCK_TOLERANCE_MS) throw dropped();
      return "expired";
    }
  }

  async discard(): Promise<void> {
    const { operation, store } = this.to;
    if (this.#mayExist) await operation.cleanUp(() => store.send(["UNLINK", this.name]));
  }

  async #kept(writes: Promise<RawReply>[]): Promise<RawReply[]> {
    this.#mayExist = true;
    const replies = await allOnceSettled([
      ...writes,
      this.to.ask("PEXPIRE", this.name, LIFETIME_MS),
    ]);
    return replies.slice(0, -1);
  }

  async #addByScript(name: string, items: RawArgument[]): Promise<RawReply> {
    const { operation, store } = this.to;
    const words: RawArgument[] = ["extend", ""];
    scriptWords(words, store, name, items);
    const reply = await operation.request(() => WRITE_PAGE.run(store, [this.name], words));
    const [outcome] = reply as RawReply[];
    if (outcome instanceof Uint8Array) throw errorInScript(text(outcome));
    return outcome;
  }
}

function dropped(): Error {
  return refusal("The destination lost part of the key while it was built, as eviction does");
}

/**
 * Fills a draft with plain commands. False if there is no key to commit, because every field of a
 * hash has expired.
 */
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
