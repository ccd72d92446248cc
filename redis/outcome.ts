import type { Operation } from "../core/bulk/operation.ts";
import { kindOf } from "../core/failure.ts";
import type { RawCommand, RawReply, RedisStore } from "./store.ts";

export type RedisOperation = Operation<string>;

/** Sends a command or script that writes `entries` keys. If no reply comes, they count as unknown. */
export async function apply(
  store: RedisStore,
  operation: RedisOperation,
  command: RawCommand | (() => Promise<RawReply>),
  entries: number,
): Promise<RawReply> {
  operation.stopped.throwIfAborted();
  let answered = false;
  try {
    return await operation.request(() =>
      (Array.isArray(command) ? store.send(command) : command()).catch((error) => {
        answered = kindOf(error) !== "outcome-unknown";
        throw error;
      })
    );
  } catch (error) {
    if (!answered) operation.unknown += entries;
    throw error;
  }
}
