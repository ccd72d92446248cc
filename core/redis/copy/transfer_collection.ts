import { sameBytes, text } from "../bytes.ts";
import type { KeyCopy } from "./key_copy.ts";
import { BATCH_BYTES } from "../verbs/key_target.ts";
import { allOnceSettled } from "../../all_once_settled.ts";
import { kindOf, refusal } from "../../failure.ts";
import type { RawReply } from "../store.ts";

const FIRST_PART = 100;
const LARGEST_PART = 5000;

/** Builds the draft of a key of each type. */
export const COLLECTIONS: Record<string, (copy: KeyCopy) => Promise<void>> = {
  hash: (copy) =>
    byCursor(copy, "HSCAN", "HLEN", async (items) => {
      const rows = pairs(items);
      await refuseFieldExpiry(copy, rows.map(([field]) => field));
      await copy.writeRows("HSET", rows);
    }),
  set: (copy) =>
    byCursor(
      copy,
      "SSCAN",
      "SCARD",
      (items) => copy.writeRows("SADD", items.map((item) => [item])),
    ),
  zset: (copy) =>
    byCursor(
      copy,
      "ZSCAN",
      "ZCARD",
      (items) => copy.writeRows("ZADD", pairs(items).map(([member, score]) => [score, member])),
    ),
  list: transferList,
  stream: transferStream,
};

/**
 * Calls `part` with the number of elements to read, until it says that the last is done. It gives
 * back what it read, from which the next part is sized.
 */
async function inParts(
  copy: KeyCopy,
  lengthCommand: string,
  part: (count: number) => Promise<{ items: RawReply[]; isLast: boolean }>,
): Promise<void> {
  for (let count = FIRST_PART;;) {
    const { items, isLast } = await part(count);
    if (isLast) break;
    await copy.awaitTurn();
    const fitting = Math.floor(BATCH_BYTES * items.length / (byteLength(items) + 1));
    if (items.length > 0) count = Math.max(1, Math.min(LARGEST_PART, fitting));
  }
  if (!copy.isLarge) return;
  const [theirs, ours] = await Promise.all([
    copy.read(lengthCommand, copy.source),
    copy.send(lengthCommand, copy.draft),
  ]);
  if (Number(theirs) !== Number(ours)) throw changed();
}

function byCursor(
  copy: KeyCopy,
  scanCommand: string,
  lengthCommand: string,
  write: (items: Uint8Array[]) => Promise<void>,
): Promise<void> {
  let cursor = "0";
  return inParts(copy, lengthCommand, async (count) => {
    const reply = await copy.read(scanCommand, copy.source, cursor, "COUNT", `${count}`);
    const [next, items] = reply as [RawReply, Uint8Array[]];
    cursor = text(next);
    await write(items);
    return { items, isLast: cursor === "0" };
  });
}

/** Each part starts at the last element of the one before, which shows if the list has shifted. */
function transferList(copy: KeyCopy): Promise<void> {
  let copied = 0;
  let last: Uint8Array | undefined;
  return inParts(copy, "LLEN", async (count) => {
    const range = [last ? copied - 1 : 0, copied + count - 1].map(String);
    const items = await copy.read("LRANGE", copy.source, ...range) as Uint8Array[];
    if (last && !sameBytes(last, items.shift())) throw changed();
    await copy.writeRows("RPUSH", items.map((item) => [item]));
    [copied, last] = [copied + items.length, items.at(-1)];
    return { items, isLast: items.length < count };
  });
}

async function transferStream(copy: KeyCopy): Promise<void> {
  const groups = (await copy.read("XINFO", "GROUPS", copy.source) as RawReply[]).map(toRecord);
  if (groups.some((group) => Number(group.pending) > 0)) {
    throw refusal("The stream has pending entries; acknowledge them, then copy again");
  }
  let [copied, lastId] = [0, "0-0"];
  await inParts(copy, "XLEN", async (count) => {
    const start = copied === 0 ? "-" : `(${lastId}`;
    const reply = await copy.read("XRANGE", copy.source, start, "+", "COUNT", `${count}`);
    const items = reply as [id: Uint8Array, fields: Uint8Array[]][];
    await allOnceSettled(
      items.map(([id, fields]) => copy.write("XADD", copy.draft, id, ...fields)),
    );
    if (items.length > 0) [copied, lastId] = [copied + items.length, text(items.at(-1)![0])];
    return { items, isLast: items.length < count };
  });
  const info = toRecord(await copy.read("XINFO", "STREAM", copy.source));
  if (Number(info.length) !== copied) throw changed();
  const hasCounters = await restoreStreamHead(copy, info, lastId);
  for (const group of groups) {
    const read = group["entries-read"] ?? null;
    const counter = hasCounters && read !== null ? ["ENTRIESREAD", text(read)] : [];
    const [name, position] = [group.name as Uint8Array, text(group["last-delivered-id"])];
    await copy.write("XGROUP", "CREATE", copy.draft, name, position, ...counter);
  }
}

/**
 * A stream remembers its highest id after that entry is deleted, and exists when empty. Upstash has
 * no XSETID, so both are made with plain commands. True if the counters behind `lag` were set too.
 */
async function restoreStreamHead(
  copy: KeyCopy,
  info: Record<string, RawReply>,
  lastCopiedId: string,
): Promise<boolean> {
  const highestId = text(info["last-generated-id"]);
  if (highestId === "0-0") {
    await copy.write("XGROUP", "CREATE", copy.draft, "kvkit", "0", "MKSTREAM");
    await copy.write("XGROUP", "DESTROY", copy.draft, "kvkit");
  } else if (highestId !== lastCopiedId) {
    await copy.write("XADD", copy.draft, highestId, "kvkit", "placeholder");
    await copy.write("XDEL", copy.draft, highestId);
  }
  const { "entries-added": added, "max-deleted-entry-id": deleted } = info;
  if (added === undefined || deleted === undefined) return false;
  const counters = ["ENTRIESADDED", text(added), "MAXDELETEDID", text(deleted)];
  return await ifSupported(copy.send("XSETID", copy.draft, highestId, ...counters)) !== undefined;
}

/** A field that expires at the source would live for ever at the destination. */
async function refuseFieldExpiry(copy: KeyCopy, fields: Uint8Array[]): Promise<void> {
  const { route } = copy;
  const shared = route.from.route(["HPTTL", copy.source, ...fields]) === "shared";
  for (const group of shared ? [fields] : fields.map((field) => [field])) {
    if (!route.hasFieldExpiry || group.length === 0) return;
    const asked = copy.read("HPTTL", copy.source, "FIELDS", `${group.length}`, ...group);
    const ttls = await ifSupported(asked) as RawReply[] | undefined;
    route.hasFieldExpiry &&= ttls !== undefined;
    if (ttls?.some((ttl) => Number(ttl) >= 0)) {
      throw refusal("The hash has fields with an expiry of their own");
    }
  }
}

function ifSupported(sent: Promise<RawReply>): Promise<RawReply | undefined> {
  return sent.catch((error) => kindOf(error) === "unsupported" ? undefined : Promise.reject(error));
}

function changed(): Error {
  return refusal("The key changed while it was read in parts; copy it again");
}

function pairs<Item>(items: Item[]): [Item, Item][] {
  return Array.from({ length: items.length / 2 }, (_, i) => [items[2 * i], items[2 * i + 1]]);
}

function toRecord(reply: RawReply): Record<string, RawReply> {
  return Object.fromEntries(pairs(reply as RawReply[]).map(([name, value]) => [text(name), value]));
}

function byteLength(reply: RawReply): number {
  if (Array.isArray(reply)) return reply.reduce<number>((sum, item) => sum + byteLength(item), 0);
  return reply instanceof Uint8Array ? reply.length : 0;
}
