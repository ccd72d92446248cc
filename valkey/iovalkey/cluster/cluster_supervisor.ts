import type { Callback, Redis } from "iovalkey";
import { stopTimeoutAt } from "../server/command_timeout.ts";
import type { ServerSupervisor } from "../server/server_supervisor.ts";
import { CLOSED, ConnectionError } from "../../errors.ts";
import {
  type Activity,
  Dependents,
  MOST_REFUSALS,
  type Supervisor,
  supervisorOf,
} from "../../connection/supervisor.ts";
import { maxRetriesOf } from "../../connection/max_retries.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { KeepAlive } from "../../connection/keep_alive.ts";
import { LossReporter } from "../../connection/loss_reporter.ts";
import type { ClusterInternals } from "../internals.ts";
import { ShardSubscriptions } from "./shard_subscriptions.ts";

/** What a cluster client knows about its nodes, and about why it cannot reach them. */
export class ClusterSupervisor implements Supervisor {
  /** Its nodes and the connections of its iterators. */
  readonly dependents = new Dependents();
  /** Those who asked for the slots while a refresh was under way. */
  readonly nextRefresh: Callback<void>[] = [];
  readonly losses: LossReporter;
  readonly shards: ShardSubscriptions;
  /** For the commands that have not reached a node. */
  readonly keepAlive: KeepAlive = new KeepAlive(
    () => this.#cluster.options.redisOptions,
    () => this.activity !== "idle",
  );
  closed = false;
  failures = 0;
  disconnects = 0;
  /** Why the last attempt to connect failed, and whether another is likely to fail too. */
  lastFailure?: { error: ConnectionError; lasting: boolean };
  /** Logins that were refused since the subscriber last connected. */
  refusals = 0;
  onMessagesLost?: (error: Error) => void;
  /** True if a node went away while it watched keys. */
  watchLost = false;
  /** Rejects the promise of the latest `connect()`. */
  onAttemptFailed?: () => void;
  readonly #cluster: ClusterInternals;
  readonly #nodes = new WeakSet<object>();

  constructor(cluster: ClusterInternals) {
    this.#cluster = cluster;
    this.shards = new ShardSubscriptions(cluster, this);
    // The first listener is the cluster's own.
    this.losses = new LossReporter(
      cluster,
      () => !this.closed && cluster.listenerCount("error") > 1,
    );
  }

  get epoch(): number {
    return this.#cluster.connectionEpoch;
  }

  get address(): string {
    return this.#cluster.startupNodes.map((node) =>
      typeof node === "object" ? `${node.host ?? "127.0.0.1"}:${node.port ?? 6379}` : node
    ).join(", ");
  }

  get activity(): Activity {
    const { offlineQueue, delayQueue, _readyDelayedCallbacks } = this.#cluster;
    const queues = [offlineQueue, _readyDelayedCallbacks, ...Object.values(delayQueue.queues)];
    const nodes = [...this.dependents].filter((client) => this.#nodes.has(client))
      .map((node) => supervisorOf(node).activity);
    if (this.shards.pending > 0) return "busy";
    if (queues.some((queue) => queue?.length) || nodes.includes("busy")) return "busy";
    return nodes.includes("blocked") ? "blocked" : "idle";
  }

  get failure(): ConnectionError {
    if (this.closed) return new ConnectionError(CLOSED);
    return this.lastFailure?.error ?? new ConnectionError(`Cannot connect to ${this.address}.`);
  }

  get maxRetries(): number {
    return maxRetriesOf(this.#cluster.options.redisOptions);
  }

  noteFailure(cause: Error, address: string, lasting: boolean): void {
    const error = cause instanceof ConnectionError
      ? new ConnectionError(cause.message, { cause: cause.cause })
      : new ConnectionError(`Cannot connect to ${address}: ${cause.message}`, { cause });
    this.lastFailure = { error, lasting };
  }

  /** Reports the refused login of a connection that has no command of the user's to reject. */
  readonly noteRefusal = (error: ConnectionError): void => {
    if (this.closed) return;
    queueMicrotask(() => this.#cluster.emit("error", error));
    if (this.#cluster.subscriber.subscriber?.status === "ready") return;
    if (++this.refusals >= MOST_REFUSALS) this.onMessagesLost?.(error);
  };

  /** Call it before iovalkey wraps the command's `reject`, so that it sees only the final error. */
  reportLossOf(command: Sendable): void {
    if (command.routed) return;
    command.routed = true;
    this.losses.watch(command);
    stopTimeoutAt(command, "reject");
  }

  /** The client of the master at `address`, which is "host:port" as in the cluster's `slots`. */
  masterAt(address: string): Redis {
    const pool = this.#cluster.connectionPool;
    return pool.getInstanceByKey(address) ??
      pool.findOrCreate(this.#cluster.natMapper(address)).redis;
  }

  /** Takes charge of a client that serves the cluster's commands. */
  addNode(node: Redis): void {
    const supervisor = supervisorOf<ServerSupervisor>(node);
    supervisor.isNode = true;
    this.#nodes.add(this.dependents.add(node));
    supervisor.onClose = () => {
      this.losses.told = false;
      // The cluster itself closes a node that it has found under another address.
      if (!supervisor.closed) this.disconnects++;
    };
    supervisor.onEnd = () => {
      this.watchLost ||= supervisor.outbox.transactions.watchLost;
      if (supervisor.closed) return;
      this.failures += supervisor.failures;
      // A node that fails may have been replaced.
      if (supervisor.failures && this.#cluster.status === "ready") {
        this.#cluster.refreshSlotsCache();
      }
    };
  }
}
