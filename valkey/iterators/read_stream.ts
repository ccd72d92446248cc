import { chunk } from "../../core/chunk.ts";
import { type AnyClient, close, supervisorOf } from "../connection/supervisor.ts";
import { ownConnection } from "./own_connection.ts";
import { unlessAborted } from "../../core/promises.ts";

/** Finite, so that a server that has gone silent is noticed. */
const BLOCK_MS = 5000;

/** Options of `readStream`. */
export interface ReadStreamOptions {
  /**
   * The id after which to start: `"0"` for all entries, `"$"` for those added after this call.
   * @default {"$"}
   */
  after?: string;
  /**
   * The most entries to fetch at once.
   * @default {100}
   */
  count?: number;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
}

/** One entry of a stream. */
export interface ValkeyStreamEntry {
  /** Its id, which `after` takes to resume. */
  id: string;
  /** Its fields and their values. */
  fields: Record<string, string>;
}

export function readStream(
  client: AnyClient,
  key: string,
  { after = "$", count = 100, signal }: ReadStreamOptions,
): AsyncGenerator<ValkeyStreamEntry, void> {
  if (after !== "$" && !/^\d+(-\d+)?$/.test(after)) {
    throw new TypeError('readStream: after must be "$" or an entry id, such as "0"');
  }
  // "$" is pinned now: sent again after a reconnect, it would skip what came in between.
  const start = after === "$"
    ? client.xrevrange(key, "+", "-", "COUNT", 1).then(([last]) => last?.[0] ?? "0")
    : Promise.resolve(after);
  start.catch(() => {});
  return follow(client, key, start, count, signal);
}

async function* follow(
  client: AnyClient,
  key: string,
  start: Promise<string>,
  count: number,
  signal?: AbortSignal,
): AsyncGenerator<ValkeyStreamEntry, void> {
  const reader = ownConnection(client, signal);
  const supervisor = supervisorOf(reader);
  try {
    let cursor = await unlessAborted(start, signal);
    while (!supervisor.closed) {
      const reply = await reader.xread("COUNT", count, "BLOCK", BLOCK_MS, "STREAMS", key, cursor)
        .catch(ignoreUnblocked);
      for (const [id, pairs] of reply?.[0][1] ?? []) {
        if (supervisor.closed) return;
        cursor = id;
        yield { id, fields: Object.fromEntries(chunk(pairs, 2)) };
      }
    }
  } catch (error) {
    if (!supervisor.closed) throw error;
  } finally {
    await close(reader);
  }
}

/** A master that steps down unblocks its readers with an error. */
function ignoreUnblocked(error: Error): null {
  if (!error.message.startsWith("UNBLOCKED")) throw error;
  return null;
}
