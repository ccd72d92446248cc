import { isAboutKeys } from "../../../core/failure.ts";
import { cutBetweenCharacters, text, textIfExact } from "../../../core/redis/bytes.ts";
import type { Endpoint } from "../../../core/redis/endpoint.ts";
import {
  isKeyType,
  type KeyType,
  LENGTH_COMMANDS,
  type RedisKey,
  toRows,
} from "../../../core/redis/key/key.ts";
import { KeyReader } from "../../../core/redis/read/key_reader.ts";
import { readWhole } from "../../../core/redis/read/read_whole.ts";
import type { RawArgument, RawReply } from "../../../core/redis/store.ts";
import { formatCount } from "../../output/terminal.ts";
import { UsageError } from "../../usage_error.ts";
import type { Glimpse, Listing, Order } from "../store.ts";
import { type Open, withNames } from "./names.ts";
import { inspect, keyAsJson } from "./one_key.ts";
import type { RedisSelectors } from "./selection.ts";
import { spellItem, spellRow } from "./spell_rows.ts";

const KEYS_AT_ONCE = 100;
/** More than a line shows, so that a value that is cut here is seen to be cut. */
const SAMPLE_BYTES = 200;
const SAMPLE_ROWS = 5;

/** What to make of one name. Nothing if the key has gone since the scan. */
type Reader<Form> = (name: RawArgument) => Promise<Form | undefined> | Form;

export function listing(open: Open, selectors: RedisSelectors, order: Order): Listing {
  if (order.reverse) throw new UsageError("Valkey and Upstash keep no order of keys to --reverse");
  const as = <Form>(readerFor: (from: Endpoint) => Reader<Form>) =>
    withNames(open, selectors, async function* (pages, from) {
      const read = readerFor(from);
      let wanted = order.limit ?? Infinity;
      for await (const names of pages) {
        // A small database comes in one page, and so in order.
        names.sort();
        while (names.length > 0) {
          const some = await Promise.all(names.splice(0, Math.min(wanted, KEYS_AT_ONCE)).map(read));
          const found = some.filter((form) => form !== undefined);
          yield found;
          if ((wanted -= found.length) === 0) return;
        }
      }
    });
  return {
    keys: () => as<RawArgument>(() => (name) => name),
    glimpses: () => as((from) => (name) => glimpse(from, name)),
    json: () =>
      as<string>((from) => {
        const reader = new KeyReader(from);
        return (name) => readWhole(reader, name).then((key?: RedisKey) => key && keyAsJson(key));
      }),
  };
}

/** It reads only the start of a key, however large that is. */
async function glimpse(from: Endpoint, name: RawArgument): Promise<Glimpse | undefined> {
  const found = await inspect(from, name);
  if (!found) return undefined;
  const { type, expiresAt } = found;
  try {
    return { key: name, value: isKeyType(type) ? await sample(from, name, type) : type, expiresAt };
  } catch (error) {
    if (!isAboutKeys(error)) throw error;
    return { key: name, value: type, expiresAt };
  }
}

async function sample(from: Endpoint, name: RawArgument, type: KeyType): Promise<string> {
  if (type === "string") {
    const start = await from.ask("GETRANGE", name, "0", `${SAMPLE_BYTES}`) as Uint8Array;
    return spellItem(textIfExact(cutBetweenCharacters(start, SAMPLE_BYTES)));
  }
  const [length, items] = await Promise.all([
    from.ask(LENGTH_COMMANDS[type], name).then((reply) => Number(text(reply))),
    firstItems(from, name, type) as Promise<Uint8Array[]>,
  ]);
  const rows = toRows(type, items).slice(0, SAMPLE_ROWS).map((row) => spellRow(type, row));
  if (rows.length > 0 && rows.length < length) rows.push("…");
  return `${type}(${formatCount(length)}) ${rows.join(", ")}`.trimEnd();
}

async function firstItems(from: Endpoint, name: RawArgument, type: KeyType): Promise<RawReply> {
  const last = `${SAMPLE_ROWS - 1}`;
  if (type === "stream") return [];
  if (type === "list") return await from.ask("LRANGE", name, "0", last);
  if (type === "zset") return await from.ask("ZRANGE", name, "0", last, "WITHSCORES");
  const scan = type === "hash" ? "HSCAN" : "SSCAN";
  return (await from.ask(scan, name, "0", "COUNT", `${SAMPLE_ROWS}`) as RawReply[])[1];
}
