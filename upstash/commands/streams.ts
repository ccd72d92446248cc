import { flag, named, optionsOf, whole } from "../../core/option_words.ts";
import type { Fields, OneOrMany, Reply } from "../types.ts";
import { items, keyAndItems, method, pairs } from "./declare.ts";
import { array, arrayOf, integer, ok, raw, recordOf, text, textOrNull, texts } from "./decoders.ts";
import { countOption } from "./lists.ts";

/** An entry of a stream. */
export interface StreamEntry {
  /** Its id, such as `"1700000000000-0"`. */
  id: string;
  /** Its fields. An entry that was deleted while pending has none. */
  fields: Record<string, string>;
}

/** What a read gave from one stream. */
export interface StreamBatch {
  /** The stream's key. */
  key: string;
  /** Its entries, oldest first. */
  entries: StreamEntry[];
}

/** An entry that a consumer has read and not acknowledged. */
export interface PendingEntry {
  /** The entry's id. */
  id: string;
  /** The consumer that holds it. */
  consumer: string;
  /** Milliseconds since it was last delivered. */
  idle: number;
  /** How often it was delivered. */
  deliveries: number;
}

/** How to shorten a stream. Give `maxLen` or `minId`. */
export interface TrimOptions {
  /** Keeps this many entries. */
  maxLen?: number;
  /** Removes entries with a lower id. */
  minId?: string;
  /** Lets the server keep a few more, which is faster. */
  approximate?: boolean;
  /** With `approximate`, removes at most this many. */
  limit?: number;
}

/** Gives the entries between two ids, inclusive. `"-"` and `"+"` are the ends of the stream. */
export type ReadStreamRange = (
  key: string,
  from: string,
  to: string,
  options?: { count?: number },
) => Promise<StreamEntry[]>;

const TRIM = {
  maxLen: whole("MAXLEN", 0),
  minId: named("MINID"),
  approximate: flag(),
  limit: whole("LIMIT", 0),
};
const trimOptions = optionsOf(TRIM, ["maxLen", "minId"]);
const addOptions = optionsOf({ noMkStream: flag("NOMKSTREAM"), ...TRIM }, ["maxLen", "minId"]);
const createOptions = optionsOf({ mkStream: flag("MKSTREAM") });
const readGroupOptions = optionsOf({ count: whole("COUNT"), noAck: flag("NOACK") });
const pendingOptions = optionsOf({ idle: whole("IDLE", 0), consumer: named() });

const fields = recordOf(text);
const info = recordOf(raw<Reply>);
const entries = arrayOf((reply): StreamEntry => {
  const [id, flat] = array(reply);
  return { id: text(id), fields: fields(flat ?? []) };
});

function batches(reply: unknown): StreamBatch[] {
  return array(reply ?? []).map(array).map(([key, list]) => ({
    key: text(key),
    entries: entries(list),
  }));
}

/** Puts the mark for `approximate` in its place, between MAXLEN or MINID and the threshold. */
function trimming(words: unknown[], { maxLen, minId, approximate, limit }: TrimOptions = {}) {
  if (limit !== undefined && !approximate) throw new TypeError("limit needs approximate");
  if (!approximate) return words;
  if ((maxLen ?? minId) === undefined) throw new TypeError("approximate needs maxLen or minId");
  return words.toSpliced(words.indexOf(maxLen === undefined ? "MINID" : "MAXLEN") + 1, 0, "~");
}

function streamsAfter(ids: Readonly<Record<string, string>>): unknown[] {
  pairs(ids);
  return ["STREAMS", ...Object.keys(ids), ...Object.values(ids)];
}

function idRange(...[key, from, to, options]: Parameters<ReadStreamRange>): unknown[] {
  return [key, from, to, ...countOption(options)];
}

/** The stream commands of `UpstashRedis`. Upstash serves no blocking reads. */
export class StreamCommands {
  /** Acknowledges entries, and gives how many were pending. */
  xack: (key: string, group: string, ...ids: OneOrMany<string>[]) => Promise<number> = method(
    "XACK",
    integer,
    (key, group, ...ids) => [key, group, ...items(...ids)],
  );

  /** Adds an entry, and gives its id. The id `"*"` lets the server choose. */
  xadd: {
    (key: string, id: string, fields: Fields, options?: TrimOptions): Promise<string>;
    (
      key: string,
      id: string,
      fields: Fields,
      options: TrimOptions & { noMkStream?: boolean },
    ): Promise<
      string | null
    >;
  } = method(
    "XADD",
    textOrNull as (reply: unknown) => never,
    (key: string, id: string, fields: Fields, options?: TrimOptions) => [
      key,
      ...trimming(addOptions(options), options),
      id,
      ...pairs(fields),
    ],
  );

  /** Takes over pending entries from id `start` on that have been idle for `minIdle` ms. */
  xautoclaim: (
    key: string,
    group: string,
    consumer: string,
    minIdle: number,
    start: string,
    options?: { count?: number },
  ) => Promise<{ next: string; entries: StreamEntry[]; deletedIds: string[] }> = method(
    "XAUTOCLAIM",
    (reply) => {
      const [next, claimed, deleted = []] = array(reply);
      return { next: text(next), entries: entries(claimed), deletedIds: texts(deleted) };
    },
    (key, group, consumer, minIdle, start, options?) => [
      ...[key, group, consumer, minIdle, start],
      ...countOption(options),
    ],
  );

  /** Takes over those of `ids` that have been pending and idle for `minIdle` ms. */
  xclaim: (
    key: string,
    group: string,
    consumer: string,
    minIdle: number,
    ...ids: OneOrMany<string>[]
  ) => Promise<StreamEntry[]> = method(
    "XCLAIM",
    entries,
    (key, group, consumer, minIdle, ...ids) => [key, group, consumer, minIdle, ...items(...ids)],
  );

  /** Deletes entries, and gives how many existed. */
  xdel: (key: string, ...ids: OneOrMany<string>[]) => Promise<number> = method(
    "XDEL",
    integer,
    keyAndItems,
  );

  /** Creates a group that reads after `id`; `"$"` is the stream's end. */
  xgroupCreate: (
    key: string,
    group: string,
    id: string,
    options?: { mkStream?: boolean },
  ) => Promise<"OK"> = method(
    "XGROUP CREATE",
    ok,
    (key, group, id, options?) => [key, group, id, ...createOptions(options)],
  );

  /** Creates a consumer. Gives 1, or 0 if it exists. */
  xgroupCreateConsumer: (key: string, group: string, consumer: string) => Promise<number> = method(
    "XGROUP CREATECONSUMER",
    integer,
  );

  /** Deletes a consumer, and gives how many pending entries it held. */
  xgroupDelConsumer: (key: string, group: string, consumer: string) => Promise<number> = method(
    "XGROUP DELCONSUMER",
    integer,
  );

  /** Deletes a group. Gives 1, or 0 if it is missing. */
  xgroupDestroy: (key: string, group: string) => Promise<number> = method(
    "XGROUP DESTROY",
    integer,
  );

  /** Moves a group so that it reads after `id`. */
  xgroupSetId: (key: string, group: string, id: string) => Promise<"OK"> = method(
    "XGROUP SETID",
    ok,
  );

  /** Each consumer of a group, under Redis's own property names. */
  xinfoConsumers: (key: string, group: string) => Promise<Record<string, Reply>[]> = method(
    "XINFO CONSUMERS",
    arrayOf(info),
  );

  /** Each group of a stream, under Redis's own property names. */
  xinfoGroups: (key: string) => Promise<Record<string, Reply>[]> = method(
    "XINFO GROUPS",
    arrayOf(info),
  );

  /** Facts about a stream, under Redis's own property names. */
  xinfoStream: (key: string) => Promise<Record<string, Reply>> = method("XINFO STREAM", info);

  /** The number of entries. */
  xlen: (key: string) => Promise<number> = method("XLEN", integer);

  /** At most `count` pending entries between two ids, idle for at least `idle` ms. */
  xpending: (
    key: string,
    group: string,
    from: string,
    to: string,
    count: number,
    options?: { idle?: number; consumer?: string },
  ) => Promise<PendingEntry[]> = method(
    "XPENDING",
    arrayOf((reply) => {
      const [id, consumer, idle, deliveries] = array(reply);
      return {
        id: text(id),
        consumer: text(consumer),
        idle: integer(idle),
        deliveries: integer(deliveries),
      };
    }),
    (key, group, from, to, count, options?) => {
      const words = pendingOptions(options);
      const consumer = options?.consumer === undefined ? [] : [words.pop()];
      return [key, group, ...words, from, to, count, ...consumer];
    },
  );

  /** Entries from the lower id to the higher. */
  xrange: ReadStreamRange = method("XRANGE", entries, idRange);

  /** The entries after an id in each stream, as in `{ events: "0" }`. Empty if there are none. */
  xread: (
    ids: Readonly<Record<string, string>>,
    options?: { count?: number },
  ) => Promise<StreamBatch[]> = method(
    "XREAD",
    batches,
    (ids, options?) => [...countOption(options), ...streamsAfter(ids)],
  );

  /** Like `xread`, as a consumer of a group. The id `">"` means entries not yet delivered. */
  xreadgroup: (
    group: string,
    consumer: string,
    ids: Readonly<Record<string, string>>,
    options?: { count?: number; noAck?: boolean },
  ) => Promise<StreamBatch[]> = method(
    "XREADGROUP GROUP",
    batches,
    (group, consumer, ids, options?) => [
      ...[group, consumer],
      ...readGroupOptions(options),
      ...streamsAfter(ids),
    ],
  );

  /** Entries from the higher id to the lower. */
  xrevrange: ReadStreamRange = method("XREVRANGE", entries, idRange);

  /** Shortens the stream, and gives how many entries it removed. */
  xtrim: (key: string, options: TrimOptions) => Promise<number> = method(
    "XTRIM",
    integer,
    (key, options) => {
      const words = trimming(trimOptions(options), options);
      if (words.length === 0) throw new TypeError("give maxLen or minId");
      return [key, ...words];
    },
  );
}
