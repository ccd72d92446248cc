import type { Buffer } from "node:buffer";
import type { Redis } from "iovalkey";
import { escapeGlob } from "../../core/redis/verbs/scan_pages.ts";
import { unlessAborted } from "../../core/unless_aborted.ts";
import { type AnyClient, supervisorOf } from "../connection/supervisor.ts";
import { ConnectionError } from "../errors.ts";
import { type StoreSender, storeSender } from "../iovalkey/commands/store_command.ts";
import { masterNodes } from "./master_nodes.ts";

const MOST_RESTARTS = 3;

/** Options of `scanKeys`. */
export interface ScanKeysOptions {
  /**
   * A glob that keys must match, after `keyPrefix`.
   * @default {"*"}
   */
  match?: string;
  /** The type that keys must have, such as `"hash"`. */
  type?: string;
  /**
   * How many keys the server looks at for each page.
   * @default {1000}
   */
  count?: number;
  /** Makes the iterator throw the signal's reason, so that half a scan is not taken for a whole. */
  signal?: AbortSignal;
}

export function scanKeys(
  client: AnyClient,
  options: ScanKeysOptions,
): AsyncGenerator<string, void> {
  // The sender is made now, and not at the first `next()`, when the database may be another.
  return keysOf(client, storeSender(client), options);
}

async function* keysOf(
  client: AnyClient,
  send: StoreSender,
  { match = "*", type, count = 1000, signal }: ScanKeysOptions,
): AsyncGenerator<string, void> {
  signal?.throwIfAborted();
  const prefix = String(client.options.keyPrefix ?? "");
  const filter = ["MATCH", escapeGlob(prefix) + match, "COUNT", String(count)];
  if (type !== undefined) filter.push("TYPE", type);
  for (const node of await unlessAborted(masterNodes(client), signal)) {
    for await (const page of scanNode(node, send, filter, signal)) {
      for (const key of page) {
        signal?.throwIfAborted();
        yield key.toString().slice(prefix.length);
      }
    }
  }
}

/** The pages of one node's SCAN. */
export async function* scanNode(
  node: Redis,
  send: StoreSender,
  filter: string[],
  signal?: AbortSignal,
) {
  const connection = () => supervisorOf(node).epoch;
  let cursor = "0";
  let cursorConnection = 0;
  for (let restarts = 0;;) {
    signal?.throwIfAborted();
    const reply = await unlessAborted(send(["SCAN", cursor, ...filter], node), signal);
    // After a restart or a failover, the old cursor would skip keys without a sign.
    if (cursor !== "0" && cursorConnection !== connection()) {
      if (++restarts > MOST_RESTARTS) {
        throw new ConnectionError(
          `scanKeys: ${supervisorOf(node).address} keeps dropping the connection.`,
        );
      }
      cursor = "0";
      continue;
    }
    const [next, keys] = reply as [Buffer, Buffer[]];
    [cursor, cursorConnection] = [next.toString(), connection()];
    yield keys;
    if (cursor === "0") return;
  }
}
