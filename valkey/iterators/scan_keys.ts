import type { Buffer } from "node:buffer";
import { escapeGlob } from "../../core/redis/verbs/scan_pages.ts";
import type { ValkeyClient } from "../common_methods.ts";
import { ConnectionError } from "../errors.ts";
import { guardOf } from "../guard.ts";
import type { RedisInternals } from "../internals.ts";
import { masterNodes } from "./master_nodes.ts";
import { unlessAborted } from "../../core/unless_aborted.ts";
import type { Valkey } from "../valkey.ts";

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

export async function* scanKeys(
  client: ValkeyClient,
  { match = "*", type, count = 1000, signal }: ScanKeysOptions,
): AsyncGenerator<string, void> {
  signal?.throwIfAborted();
  const prefix = String(client.options.keyPrefix ?? "");
  const filter = ["MATCH", escapeGlob(prefix) + match, "COUNT", count];
  if (type !== undefined) filter.push("TYPE", type);
  for (const node of await unlessAborted(masterNodes(client), signal)) {
    for await (const page of scanNode(node, filter, signal)) {
      for (const key of page) {
        signal?.throwIfAborted();
        yield key.toString().slice(prefix.length);
      }
    }
  }
}

/** The pages of one node's SCAN. */
export async function* scanNode(node: Valkey, filter: (string | number)[], signal?: AbortSignal) {
  const connection = () => (node as unknown as RedisInternals).connectionEpoch;
  let cursor = "0";
  let cursorConnection = 0;
  for (let restarts = 0;;) {
    signal?.throwIfAborted();
    const reply = await unlessAborted(node.callBuffer("scan", cursor, ...filter), signal);
    // After a restart or a failover, the old cursor would skip keys without a sign.
    if (cursor !== "0" && cursorConnection !== connection()) {
      if (++restarts > MOST_RESTARTS) {
        throw new ConnectionError(
          `scanKeys: ${guardOf(node).address} keeps dropping the connection.`,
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
