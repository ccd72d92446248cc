import type { EventEmitter } from "node:events";
import { setTimeout as delay } from "node:timers/promises";

/** The key under which a client keeps its {@linkcode Guard}. */
export const GUARD: unique symbol = Symbol("guard");

/** Whether a client has work under way. Blocked work waits for something that may never come. */
export type Activity = "idle" | "blocked" | "busy";

/** What the guards of a single connection and of a cluster have in common. */
export interface Guard {
  /** Where the client connects, with no credentials. */
  readonly address: string;
  /** True from `disconnect()` until the next `connect()`. */
  readonly closed: boolean;
  /** Attempts to connect that failed so far. */
  readonly failures: number;
  /** The error for a command that finds no connection. */
  readonly failure: Error;
  readonly activity: Activity;
  readonly dependents: Dependents;
}

export interface Guarded extends EventEmitter {
  [GUARD]: Guard;
  status: string;
  disconnect(): void;
}

/** The guard of a kvkit client, which its public type does not show. */
export function guardOf<G extends Guard = Guard>(client: object): G {
  return (client as Guarded)[GUARD] as G;
}

/** Further clients that a client opened, and that close with it. */
export class Dependents implements Iterable<Guarded> {
  readonly #clients = new Set<Guarded>();

  add<Client extends object>(client: Client): Client {
    const dependent = client as unknown as Guarded;
    this.#clients.add(dependent);
    dependent.once("end", () => ended(dependent).then(() => this.#clients.delete(dependent)));
    return client;
  }

  disconnect(): void {
    for (const client of this.#clients) client.disconnect();
  }

  [Symbol.iterator](): Iterator<Guarded> {
    return this.#clients.values();
  }
}

const POLL_MS = 5;
/** How long a blocking command gets to show that it is not blocked after all. */
const BLOCKED_GRACE_MS = 250;

/** Waits for pending commands, unless they are blocked or the server is gone, and then closes. */
export async function finishAndClose(client: object): Promise<void> {
  const guard = guardOf(client);
  const { failures } = guard;
  // Polling keeps this off the path of every reply, and lets a reply's follow-up command join in.
  for (let blockedMs = 0; guard.failures === failures && blockedMs < BLOCKED_GRACE_MS;) {
    const { activity } = guard;
    if (activity === "idle") break;
    blockedMs = activity === "blocked" ? blockedMs + POLL_MS : 0;
    await delay(POLL_MS);
  }
  await close(client);
}

/** Closes at once, and resolves when no socket or timer of the client is left. */
export function close(client: object): Promise<void> {
  (client as Guarded).disconnect();
  return ended(client as Guarded);
}

async function ended(client: Guarded): Promise<void> {
  if (client.status !== "end") await new Promise((resolve) => client.once("end", resolve));
  await Promise.all(Array.from(client[GUARD].dependents, ended));
}
