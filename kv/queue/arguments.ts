// Checks the arguments of the queue functions.
import { checkFields, isPlainObject } from "../../core/arguments.ts";
import { isStore } from "../bulk/options.ts";
import { MESSAGE_STATES, type MessageSelector } from "../database/queue.ts";
import type { Workers } from "../database/workers.ts";
import { workersOf } from "../database/workers_of.ts";

/** The option that every queue function takes. */
export interface QueueOptions {
  /** A store from `openKv`, in memory, in a file or on a server. */
  kv: Deno.Kv;
}

/** Checks `options`, which may hold `kv` and the ones named in `own`. */
export function workersIn(options: QueueOptions, own: string[] = []): Workers {
  if (!isPlainObject(options as unknown) || !isStore(options.kv)) {
    throw new TypeError("The store goes in as { kv }, a Deno.Kv from openKv");
  }
  checkFields(options, ["kv", ...own], "option");
  return workersOf(options.kv);
}

export function checkState(state: unknown): void {
  if (MESSAGE_STATES.some((known) => known === state)) return;
  throw new TypeError(`A message's state is one of ${MESSAGE_STATES.join(", ")}`);
}

/** A copy, since the caller may change its array meanwhile. */
export function toSelector(messages: MessageSelector): MessageSelector {
  if (Array.isArray(messages) && messages.every((id) => typeof id === "string")) {
    return [...messages];
  }
  if (MESSAGE_STATES.some((state) => state === messages)) return messages;
  throw new TypeError(`Expected an array of message ids, or one of ${MESSAGE_STATES.join(", ")}`);
}
