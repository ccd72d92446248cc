// The plain commands that read each type: all of it at once, or a part at a time.
import { chunk } from "../../core/chunk.ts";
import { kindOf } from "../../core/failure.ts";
import { cutBetweenCharacters, text, textIfExact } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import { type KeyType, PART_BYTES, PART_ITEMS, type Row, sizeOf, toRows } from "../key.ts";
import type { RawArgument, RawCommand, RawReply } from "../store.ts";
import { expiresAtOf, KeyChanged } from "./expiry.ts";

const FIRST_PART_ROWS = 8;

/** A key on a server, by its name with the client's prefix. */
export interface StoredKey {
  from: Endpoint;
  key: RawArgument;
  type: KeyType;
}

/** Where reading ends, so that it does even if the key grows faster than it is read. */
export interface Extent {
  length: number;
  lastId?: string;
}

/** Reads every row with one command, which it sends in this tick. */
export async function allRows(stored: StoredKey): Promise<Row[]> {
  const { from, key, type } = stored;
  const commands: Record<KeyType, RawCommand> = {
    string: ["GET", key],
    hash: ["HGETALL", key],
    list: ["LRANGE", key, "0", "-1"],
    set: ["SMEMBERS", key],
    zset: ["ZRANGE", key, "0", "-1", "WITHSCORES"],
    stream: ["XRANGE", key, "-", "+"],
  };
  const reply = await from.ask(...commands[type]);
  const rows = reply === null ? [] : await rowsIn(stored, type === "string" ? [reply] : reply);
  if (rows.length === 0 && type !== "stream") throw new KeyChanged();
  return rows;
}

/** Reads the rows in parts, each sized by the one before. The key may change in between. */
export async function* rowsInParts(stored: StoredKey, extent: Extent): AsyncGenerator<Row[], void> {
  if (stored.type === "string") return yield* stringInParts(stored, extent.length);
  let [done, count] = [0, FIRST_PART_ROWS];
  for (let cursor: string | undefined = "0"; cursor !== undefined && done < extent.length;) {
    let part;
    try {
      part = await askPart(stored, cursor, Math.min(count, extent.length - done), extent.lastId);
    } catch (error) {
      if (kindOf(error) !== "too-large" || count === 1) throw error;
      count = Math.ceil(count / 4);
      continue;
    }
    const rows = await rowsIn(stored, part.items);
    [cursor, done] = [part.next, done + rows.length];
    if (rows.length === 0) continue;
    const fitting = Math.floor(PART_BYTES * rows.length / (sizeOf(rows) + 1));
    count = Math.max(1, Math.min(fitting, 8 * count, PART_ITEMS / 2));
    yield rows;
  }
}

/** About `count` rows from `cursor` on, which starts at "0". A stream is read up to `lastId`. */
export async function askPart(
  { from, key, type }: StoredKey,
  cursor: string,
  count: number,
  lastId = "+",
): Promise<{ items: RawReply; next?: string }> {
  if (type === "hash" || type === "set") {
    const command = type === "hash" ? "HSCAN" : "SSCAN";
    const [next, items] = await from.ask(command, key, cursor, "COUNT", `${count}`) as RawReply[];
    return { items, next: text(next) === "0" ? undefined : text(next) };
  }
  if (type === "stream") {
    const items = await from.ask(
      "XRANGE",
      key,
      cursor,
      lastId,
      "COUNT",
      `${count}`,
    ) as RawReply[][];
    return { items, next: items.length < count ? undefined : `(${text(items.at(-1)![0])}` };
  }
  const end = Number(cursor) + count;
  const items = type === "list"
    ? await from.ask("LRANGE", key, cursor, `${end - 1}`)
    : await from.ask("ZRANGE", key, cursor, `${end - 1}`, "WITHSCORES");
  return { items, next: (items as RawReply[]).length === 0 ? undefined : `${end}` };
}

async function* stringInParts(
  { from, key }: StoredKey,
  length: number,
): AsyncGenerator<Row[], void> {
  for (let done = 0; done < length;) {
    // One byte more than a part shows whether the part would end inside a character.
    const bytes = await from.ask("GETRANGE", key, `${done}`, `${done + PART_BYTES}`) as Uint8Array;
    if (bytes.length === 0) return;
    const piece = cutBetweenCharacters(bytes, PART_BYTES);
    done += piece.length;
    yield [[textIfExact(piece)]];
  }
}

async function rowsIn(stored: StoredKey, reply: RawReply): Promise<Row[]> {
  if (stored.type === "stream") {
    const entries = reply as [id: Uint8Array, fields: Uint8Array[]][];
    return entries.map(([id, fields]) => [text(id), ...fields.map(textIfExact)]);
  }
  const rows = toRows(stored.type, reply as Uint8Array[]);
  if (stored.type === "hash") await addFieldExpiry(stored, rows);
  return rows;
}

async function addFieldExpiry({ from, key }: StoredKey, rows: Row[]): Promise<void> {
  for (const part of chunk(rows, PART_ITEMS)) {
    if (from.unsupported.has("HPEXPIRETIME")) break;
    const together = Map.groupBy(part, ([field]) => from.canScript(field) || field);
    for (const group of together.values()) {
      const fields = group.map(([field]) => field);
      const times = await from.askIfSupported(
        "HPEXPIRETIME",
        key,
        "FIELDS",
        `${fields.length}`,
        ...fields,
      );
      (times as RawReply[] | undefined)?.forEach((time, i) => {
        if (Number(time) < -1) throw new KeyChanged();
        if (Number(time) >= 0) group[i].push(`${expiresAtOf(from, time)}`);
      });
    }
  }
}
