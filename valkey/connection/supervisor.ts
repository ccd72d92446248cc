import type { EventEmitter } from "node:events";
import type { Cluster, Redis } from "iovalkey";
import { pause } from "../../core/timers.ts";
import { tracers } from "../../core/telemetry/tracer.ts";
import type { LossReporter } from "./loss_reporter.ts";

/**
 * A kvkit client of one server or of a cluster, as far as iovalkey's types describe it.
 * @ignore
 */
export type AnyClient = Redis | Cluster;

/** The key under which a client keeps its {@linkcode Supervisor}. */
export const SUPERVISOR: unique symbol = Symbol("supervisor");

/**
 * A subscriber has no command to reject, and gives up after this many refused logins in a row. A
 * stale token, or one failure of the `credentials` function, must not end it.
 */
export const MOST_REFUSALS = 3;

/** Whether a client has work under way. Blocked work waits for something that may never come. */
export type Activity = "idle" | "blocked" | "busy";

/** Sees a client's commands through the life and death of its connections. */
export interface Supervisor {
  /** Where the client connects, with no credentials. */
  readonly address: string;
  /** True from `disconnect()` until the next `connect()`. */
  readonly closed: boolean;
  /** Attempts to connect that failed so far. */
  readonly failures: number;
  /** Connections that have closed so far, to any of a cluster's nodes. */
  readonly disconnects: number;
  /** The error for a command that finds no connection. */
  readonly failure: Error;
  /** The database that a command issued now is meant for. A cluster has none. */
  readonly database?: number;
  /** Changes whenever the client connects anew. */
  readonly epoch: number;
  readonly activity: Activity;
  readonly losses: LossReporter;
  readonly dependents: Dependents;
  /** Runs when the server refuses a SUBSCRIBE or the login, or drops a slow subscriber. */
  onMessagesLost?: (error: Error) => void;
}

interface Supervised extends EventEmitter {
  [SUPERVISOR]: Supervisor;
  status: string;
  disconnect(): void;
}

/** The supervisor of a kvkit client, which its public type does not show. */
export function supervisorOf<Kind extends Supervisor = Supervisor>(client: object): Kind {
  return (client as Supervised)[SUPERVISOR] as Kind;
}

/** Further clients that a client opened, and that close with it. */
export class Dependents implements Iterable<Supervised> {
  readonly #clients = new Set<Supervised>();

  add<Client extends object>(client: Client): Client {
    const dependent = client as unknown as Supervised;
    this.#clients.add(dependent);
    // What kvkit sends by itself makes no span.
    tracers.delete(client);
    dependent.once("end", () => ended(dependent).then(() => this.#clients.delete(dependent)));
    return client;
  }

  disconnect(): void {
    for (const client of this.#clients) client.disconnect();
  }

  [Symbol.iterator](): Iterator<Supervised> {
    return this.#clients.values();
  }
}

const POLL_MS = 5;
/** How long a blocking command gets to show that it is not blocked after all. */
const BLOCKED_GRACE_MS = 250;

/** Waits for pending commands, unless they are blocked or the server is gone. */
export async function finishPending(client: object): Promise<void> {
  const supervisor = supervisorOf(client);
  const { failures } = supervisor;
  // Polling keeps this off the path of every reply, and lets a reply's follow-up command join in.
  for (let blockedMs = 0; supervisor.failures === failures && blockedMs < BLOCKED_GRACE_MS;) {
    const { activity } = supervisor;
    if (activity === "idle") break;
    blockedMs = activity === "blocked" ? blockedMs + POLL_MS : 0;
    await pause(POLL_MS);
  }
}

/** Closes at once, and resolves when no socket or timer of the client is left. */
export function close(client: object): Promise<void> {
  (client as Supervised).disconnect();
  return ended(client as Supervised);
}

async function ended(client: Supervised): Promise<void> {
  if (client.status !== "end") await new Promise((resolve) => client.once("end", resolve));
  await Promise.all(Array.from(client[SUPERVISOR].dependents, ended));
}
