import { isAboutKeys } from "../../core/failure.ts";
import { itemJson, toJson } from "../export/line.ts";
import { cutBetweenCharacters, text, textIfExact } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import { isKeyType, type KeyType, LENGTH_COMMANDS, toRows } from "../key/key.ts";
import type { KeyReader } from "../read/key_reader.ts";
import { readWhole } from "../read/read_whole.ts";
import type { RawArgument, RawReply } from "../store.ts";
import type { RedisEntry, RedisPreview } from "./types.ts";

const PREVIEW_BYTES = 200;
const PREVIEW_ROWS = 5;

/** Nothing if the key does not exist, as for each function here. */
export async function readEntry(
  reader: KeyReader,
  name: RawArgument,
): Promise<RedisEntry | undefined> {
  const key = await readWhole(reader, name);
  return key && toJson(key) as RedisEntry;
}

export async function readTypeAndExpiry(from: Endpoint, name: RawArgument) {
  const key = from.keyOf(name);
  const [type, ttl] = (await Promise.all([from.ask("TYPE", key), from.ask("PTTL", key)])).map(text);
  if (type === "none") return undefined;
  return { type, expiresAt: Number(ttl) < 0 ? undefined : Date.now() + Number(ttl) };
}

export async function readPreview(
  from: Endpoint,
  name: RawArgument,
): Promise<RedisPreview | undefined> {
  const found = await readTypeAndExpiry(from, name);
  if (!found) return undefined;
  const preview = { key: itemJson(name), ...found };
  if (!isKeyType(found.type)) return preview;
  try {
    return { ...preview, ...await readStart(from, from.keyOf(name), found.type) };
  } catch (error) {
    // Its type has just changed, or this user may not read it.
    if (isAboutKeys(error)) return preview;
    throw error;
  }
}

async function readStart(from: Endpoint, name: RawArgument, type: KeyType) {
  if (type === "string") {
    const start = await from.ask("GETRANGE", name, "0", `${PREVIEW_BYTES}`) as Uint8Array;
    return { value: itemJson(textIfExact(cutBetweenCharacters(start, PREVIEW_BYTES))) };
  }
  const [length, items] = await Promise.all([
    from.ask(LENGTH_COMMANDS[type], name).then((reply) => Number(text(reply))),
    firstItems(from, name, type) as Promise<Uint8Array[]>,
  ]);
  const rows = toRows(type, items).slice(0, PREVIEW_ROWS);
  return { value: (toJson({ name, type, rows }) as RedisEntry).value, length };
}

async function firstItems(from: Endpoint, name: RawArgument, type: KeyType): Promise<RawReply> {
  const last = `${PREVIEW_ROWS - 1}`;
  if (type === "stream") return [];
  if (type === "list") return await from.ask("LRANGE", name, "0", last);
  if (type === "zset") return await from.ask("ZRANGE", name, "0", last, "WITHSCORES");
  const scan = type === "hash" ? "HSCAN" : "SSCAN";
  return (await from.ask(scan, name, "0", "COUNT", `${PREVIEW_ROWS}`) as RawReply[])[1];
}
