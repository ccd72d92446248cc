import type { Operation } from "../operation.ts";
import type { Command, RedisStore, Reply } from "./store.ts";

export type RedisOperation = Operation<string>;

/** A reason that holds for one key, found by kvkit and not by the server. */
export class KeyError extends Error {}

const ABOUT_ONE_KEY = new RegExp(
  [
    "WRONGTYPE",
    "NOPERM .*\\bkeys?\\b",
    "max (request|key|single record) size exceeded",
    "exceeds maximum allowed size",
    "request is too large",
    "no such key",
    "ID specified in XADD",
  ].join("|"),
);

/** Anything that is not known to concern only the keys at hand is a fault of the whole store. */
export function isAboutKeys(error: unknown): boolean {
  return error instanceof KeyError || (error instanceof Error && ABOUT_ONE_KEY.test(error.message));
}

/** Sends the command that applies `entries` entries, which are unknown if no answer comes. */
export async function apply(
  store: RedisStore,
  operation: RedisOperation,
  command: Command,
  entries: number,
): Promise<Reply> {
  operation.stopped.throwIfAborted();
  let answered = false;
  try {
    return await operation.request(() =>
      store.send(command).catch((error) => {
        answered = !error?.outcomeUnknown;
        throw error;
      })
    );
  } catch (error) {
    if (!answered) operation.unknown += entries;
    throw error;
  }
}

/** Like `Promise.all`, but it waits for every one, so that nothing is still on its way when it throws. */
export async function allInFull<Result>(pending: Promise<Result>[]): Promise<Result[]> {
  await Promise.allSettled(pending);
  return Promise.all(pending);
}
