import { escapeGlob } from "../../redis/verbs/arguments.ts";
import { unlessAborted } from "../../core/promises.ts";
import type { AnyClient } from "../connection/supervisor.ts";
import type { StoreSender } from "../iovalkey/commands/store_command.ts";
import { keyPages } from "../scan/keyspace.ts";

/** Twice the time that a cluster takes by default to notice a dead master. */
const PATIENCE_MS = 30_000;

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

/** `send` stays on the database that the client was on at the call, and not at the first `next()`. */
export async function* scanKeys(
  client: AnyClient,
  send: StoreSender,
  { match = "*", type, count = 1000, signal = new AbortController().signal }: ScanKeysOptions,
): AsyncGenerator<string, void> {
  signal.throwIfAborted();
  const prefix = String(client.options.keyPrefix ?? "");
  const pages = keyPages(
    client,
    { send, signal, settleTimeoutMs: PATIENCE_MS },
    { glob: escapeGlob(prefix) + match, type, count },
  );
  for (;;) {
    const page = await unlessAborted(pages.next(), signal);
    if (page.done) return;
    for (const key of page.value) {
      signal.throwIfAborted();
      yield key.toString().slice(prefix.length);
    }
  }
}
