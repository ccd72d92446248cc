import { kindOf } from "../../core/failure.ts";
import { retry } from "../../core/retry.ts";
import { redisStoreOf } from "../../redis/store.ts";
import type { RedisBulk } from "../../redis/types.ts";
import { backendOf } from "../backends/backend_of.ts";
import { WHILE_LOCKED } from "../backends/file/waiting.ts";
import { isStore } from "../bulk/options.ts";
import { isLocked, isUnavailable } from "../database/errors.ts";
import { KvStoreError } from "../database/kv_store_error.ts";
import type { OpenKvOptions } from "../database/settings.ts";
import { openKv } from "../open_kv.ts";
import { connectHandler, type ServedBackend } from "./handler.ts";

/** The work of `kvHandler`, which has checked the arguments. */
export function serveStore(
  source: Deno.Kv | RedisBulk | string | URL,
  token: string,
  options: OpenKvOptions,
): { answer(request: Request): Promise<Response>; close(): Promise<void> } {
  const client = redisStoreOf(source);
  const isBorrowed = !client && isStore(source);
  const closing = new AbortController();
  let opening: Promise<Deno.Kv> | undefined = isBorrowed ? Promise.resolve(source) : undefined;
  let backend = isBorrowed ? backendOf(source) : undefined;

  async function open(): Promise<ServedBackend> {
    closing.signal.throwIfAborted();
    const kv = await (opening ??= openKv(source as RedisBulk, options).catch((error) => {
      opening = undefined;
      throw error;
    }));
    const store = backend ??= backendOf(kv);
    return {
      read: (ranges) => store.read(ranges),
      commit: (commit) =>
        store.file ? retry(() => store.commit(commit), WHILE_LOCKED) : store.commit(commit),
      watch: (keys, gone) => store.watch(keys, AbortSignal.any([gone, closing.signal])),
    };
  }

  /** Whether the store could not be reached, where it might have refused or been misused. */
  function isOutage(error: unknown): boolean {
    if (error === closing.signal.reason || isLocked(error) || isUnavailable(error)) return true;
    // Any other error of a foreign handle may have come after the commit ran.
    if (backend?.native) return false;
    if (closing.signal.aborted) return true;
    const isFinal = [TypeError, KvStoreError, Deno.errors.BadResource].some((kind) =>
      error instanceof kind
    );
    return !isFinal && !client?.isClosed?.() &&
      ["fault", "moving", "outcome-unknown", "writes-stopped"].includes(kindOf(error));
  }

  return {
    answer: connectHandler({ token, open, isOutage, isClosed: () => closing.signal.aborted }),
    async close() {
      closing.abort(new Error("The server has closed"));
      if (isBorrowed) return;
      await using _kv = await opening?.catch(() => undefined);
    },
  };
}
