import { kindOf } from "../../../../core/failure.ts";
import { text } from "../../../../redis/bytes.ts";
import type { Script } from "../../../../redis/script.ts";
import type { RawReply, RedisStore } from "../../../../redis/store.ts";
import type { Page } from "../../../database/backend.ts";
import type { ReadRange } from "../../../database/codec/stored.ts";
import { MAX_VALUE_BYTES } from "../../../database/limits.ts";
import type { Database } from "../database.ts";
import { ROUND_TRIP_BYTES, SMALL_RECORD_BYTES } from "../lua/read.ts";
import { budgetsOf } from "./read_budgets.ts";

/** More than the largest page. */
const ANY_REPLY_BYTES = 1_000_000_000;

/** One call's ranges, which are read as one snapshot. */
export interface Read {
  ranges: ReadRange[];
  isEventual: boolean;
  resolve(pages: Page[]): void;
  reject(error: unknown): void;
  /** Set when it is sent again: how many keys its script may have, and when it gives up. */
  mostKeys?: number;
  deadline?: number;
}

/** What the reads of one tick share. */
export interface Batch {
  /** Whether each must be done in one script, since a later call could come between two steps. */
  keepsOrder: boolean;
  /** Each script's share of a reply of Upstash. */
  upstashRoom: number;
  /** Whether `answer` needs the database's latest deletes. */
  wantsDeletes: boolean;
  answer(read: Read, pages: Page[], deletes?: string): void;
}

/**
 * Runs GET or LIST. On Valkey they leave large records to plain commands. Upstash would bill those
 * and send them to a replica, so there a script stops at what fits.
 */
export async function runBatch(
  database: Database,
  call: {
    script: Script;
    keys: string[];
    words: string[];
    kind: "gets" | "pages";
    skipsSizes?: boolean;
  },
  reads: Read[],
  { keepsOrder, upstashRoom, wantsDeletes }: Batch,
): Promise<{ reply: RawReply[]; deletes?: string }> {
  const { store } = database;
  const count = countEntries(reads);
  const [room, leave] = store.isUpstash
    ? [upstashRoom, ""]
    : keepsOrder
    ? [ANY_REPLY_BYTES, ""]
    : [roomForSmall(count), call.skipsSizes ? "leave-unmeasured" : "leave-large"];
  const words = [String(room), leave, wantsDeletes ? "deletes" : "", ...call.words];
  // Reads that share a script with a strong one go to the primary, at no further cost.
  const isEventual = reads.every((read) => read.isEventual);
  const run = () => database.read(() => runRead(store, call.script, call.keys, words, isEventual));
  const bytes = Math.min(room, count * MAX_VALUE_BYTES);
  const found =
    await (keepsOrder ? run() : budgetsOf(database)[call.kind].scripts.holding(bytes, run));
  const reply = Array.isArray(found) ? found : [found];
  return { reply, deletes: wantsDeletes && Array.isArray(found) ? text(found.pop()!) : undefined };
}

/** Fails the reads that `work` has not answered when it fails, and keeps `close` waiting for it. */
export function settle(database: Database, reads: Read[], work: Promise<void>): void {
  database.track(work.catch((error) => reads.forEach(({ reject }) => reject(error))));
}

export function roomForSmall(count: number): number {
  return ROUND_TRIP_BYTES + count * SMALL_RECORD_BYTES;
}

export function countEntries(reads: Read[]): number {
  let count = 0;
  for (const { ranges } of reads) for (const { limit } of ranges) count += limit;
  return count;
}

/** Runs a script that reads: on the primary, or wherever it is served if `isEventual`. */
export function runRead(
  store: RedisStore,
  script: Script,
  keys: string[],
  words: string[],
  isEventual: boolean,
): Promise<RawReply> {
  const onPrimary = () => script.run(store, keys, words);
  if (!isEventual) return onPrimary();
  // Only the primary can tell that keys are gone: a replica may not have got them yet.
  return script.onAnyNode.run(store, keys, words).then(
    (reply) => reply ?? onPrimary(),
    (error) => kindOf(error) === "unsupported" ? onPrimary() : Promise.reject(error),
  );
}

/** A range as the scripts take it. */
export function rangeWords({ start, end, limit, reverse }: ReadRange): string[] {
  const bounds = [`[${start}`, `(${end}`];
  return [...reverse ? bounds.reverse() : bounds, String(limit), reverse ? "reverse" : ""];
}
