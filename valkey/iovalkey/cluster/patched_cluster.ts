import { type Callback, Cluster, type Redis, ReplyError } from "iovalkey";
import { backoff } from "../../../core/retry.ts";
import { cancelReconnect, isCancelledReconnect } from "../deno_2_5.ts";
import { askSlots } from "./ask_slots.ts";
import { ClusterSupervisor } from "./cluster_supervisor.ts";
import type { ServerSupervisor } from "../server/server_supervisor.ts";
import { ConnectionError, NodeLostError } from "../../errors.ts";
import { finishPending, SUPERVISOR, supervisorOf } from "../../connection/supervisor.ts";
import { assignSlot } from "./routing.ts";
import { patchSubscriber } from "./subscriber.ts";
import { adopt } from "../server/patched_redis.ts";
import type { ClusterInternals, PipelineStream, RetryHandlers } from "../internals.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { withCallback } from "../commands/command_methods.ts";
import { withCheckedCommands } from "../commands/with_checked_commands.ts";

/** The nodes that `cluster` was made with. */
export function startupNodesOf(cluster: object): ClusterInternals["startupNodes"] {
  return (cluster as ClusterInternals).startupNodes;
}

/** The hooks that make iovalkey's cluster use patched nodes, and settle every command. */
export class PatchedCluster extends withCheckedCommands<ClusterInternals>(Cluster) {
  declare [SUPERVISOR]: ClusterSupervisor;

  /** `Node` is the class that the client of each node becomes. */
  constructor(nodes: unknown[], options: Cluster["options"], Node: { prototype: object }) {
    super(nodes, {
      ...options,
      clusterRetryStrategy: options.clusterRetryStrategy === undefined
        ? backoff
        : options.clusterRetryStrategy,
      enableAutoPipelining: false,
      lazyConnect: true,
    });
    const supervisor = this[SUPERVISOR] = new ClusterSupervisor(this);
    const adoptNode = (node: Redis) => {
      adopt(node, Node);
      supervisor.addNode(node);
    };
    this.connectionPool.prependListener("+node", adoptNode);
    patchSubscriber(this, adoptNode);
    // Without a listener iovalkey prints the error, which the commands carry anyway.
    this.on("error", () => {});
    this.options.lazyConnect = options.lazyConnect;
    if (!options.lazyConnect) this.connect().catch(() => {});
  }

  override connect(): Promise<void> {
    if (["connecting", "connect", "ready"].includes(this.status)) return super.connect();
    if (isCancelledReconnect(this)) return Promise.resolve();
    const supervisor = this[SUPERVISOR];
    supervisor.closed = this.manuallyClosing = false;
    supervisor.lastFailure = undefined;
    return new Promise((resolve, reject) => {
      // iovalkey's own promise stays pending when the ready check fails.
      supervisor.onAttemptFailed = () => reject(supervisor.failure);
      super.connect().then(resolve, supervisor.onAttemptFailed);
    });
  }

  override disconnect(reconnect = false): void {
    const { status, [SUPERVISOR]: supervisor } = this;
    if (reconnect) {
      if (status !== "end" && status !== "reconnecting") super.disconnect(true);
      return;
    }
    supervisor.closed = true;
    const hadNodes = this.connectionPool.getNodes().length > 0;
    if (status !== "end") super.disconnect();
    supervisor.shards.stop();
    supervisor.dependents.disconnect();
    // iovalkey ends when its last node leaves, so with none it never would.
    if (!hadNodes && status !== "wait" && status !== "end") this.handleCloseEvent();
  }

  /** iovalkey would wait for blocked commands, and connect to unused nodes only to leave them. */
  quit(callback?: Callback<"OK">): Promise<"OK"> {
    const quitAll = async () => {
      await finishPending(this);
      const idle = this.connectionPool.getNodes()
        .filter((node) => node.status === "ready" && supervisorOf(node).activity === "idle");
      const goodbyes = await Promise.allSettled(idle.map((node) => node.quit()));
      this.disconnect();
      for (const goodbye of goodbyes) {
        if (goodbye.status === "rejected" && goodbye.reason instanceof ReplyError) {
          throw goodbye.reason;
        }
      }
      return "OK" as const;
    };
    return withCallback(quitAll(), callback);
  }

  /** iovalkey forgets a node when its connection drops, though the node still holds its slots. */
  override nodes(role?: string): Redis[] {
    if (this.status === "ready") {
      for (const address of new Set(this.slots.flatMap((owners) => owners[0] ?? []))) {
        this[SUPERVISOR].masterAt(address);
      }
    }
    return super.nodes(role);
  }

  override sendCommand(command: Sendable, stream?: PipelineStream, node?: { redis?: Redis }) {
    const supervisor = this[SUPERVISOR];
    if (!node) supervisor.reportLossOf(command);
    const refusal = command.withdrawn ?? (this.status === "end" ? supervisor.failure : undefined);
    if (refusal) {
      command.reject(refusal);
      return command.promise;
    }
    supervisor.keepAlive.hold();
    if (supervisor.watchLost && (command.name === "exec" || command.name === "unwatch")) {
      // The node that gets this EXEC is a new client, which knows nothing of the old one's WATCH.
      if (node?.redis) {
        supervisorOf<ServerSupervisor>(node.redis).outbox.transactions.watchLost = true;
      }
      if (node?.redis || command.name === "unwatch") supervisor.watchLost = false;
    }
    const { name, args } = command;
    if (!node && (name === "sunsubscribe" || (name === "ssubscribe" && args.length > 0))) {
      supervisor.shards.send(command);
      return command.promise;
    }
    if (!node) assignSlot(command);
    const { scaleReads } = this.options;
    if (!command.fromStore || scaleReads === "master") {
      return super.sendCommand(command, stream, node);
    }
    // A replica lags. iovalkey reads the option once for each command, before it returns.
    this.options.scaleReads = "master";
    try {
      return super.sendCommand(command);
    } finally {
      this.options.scaleReads = scaleReads;
    }
  }

  /** Holds commands that did not run through a failover. For a pipeline, `error` is a bare copy. */
  override handleError(
    error: Error,
    budget: { value?: number; outages?: number },
    handlers: RetryHandlers,
  ): void {
    const { [SUPERVISOR]: supervisor, options, status } = this;
    const clusterDown = error.message.startsWith("CLUSTERDOWN");
    if (supervisor.closed || status === "end") return handlers.defaults();
    if (error.name !== NodeLostError.name && !clusterDown) {
      if (error.name === "ReplyError") return super.handleError(error, budget, handlers);
      return handlers.defaults();
    }
    const leastDelay = clusterDown ? options.retryDelayOnClusterDown : options.retryDelayOnFailover;
    budget.outages = (budget.outages ?? 0) + 1;
    budget.value = undefined;
    if (!leastDelay || status === "connect" || budget.outages > supervisor.maxRetries) {
      return handlers.defaults();
    }
    this.delayQueue.push("failover", handlers.connectionClosed, {
      timeout: Math.max(leastDelay, backoff(budget.outages)),
      callback: (retry) => this.refreshSlotsCache(retry),
    });
  }

  /**
   * iovalkey asks for the slots on a duplicate of `node` that nothing would close, and under a timer
   * that a test's clock can fire. So it gets a stand-in that has the answer already.
   */
  override getInfoFromNode(node: Redis, done: Callback<void>): void {
    const supervisor = this[SUPERVISOR];
    askSlots(node, this.options, supervisor, (error, slots) => {
      if (error) {
        const lasting = error instanceof ReplyError || error.name === ConnectionError.name;
        supervisor.noteFailure(error, supervisorOf(node).address, lasting);
        // It is shown only if every node fails, and programs match on these words of iovalkey's.
        supervisor.lastFailure!.error.message += " None of startup nodes is available.";
        return done(error);
      }
      supervisor.lastFailure = undefined;
      const cluster = (_: string, answer: Callback) => answer(null, slots);
      const answered = { on() {}, disconnect() {}, cluster } as unknown as Redis;
      super.getInfoFromNode({ duplicate: () => answered }, done);
    });
  }

  override refreshSlotsCache(done?: Callback<void>): void {
    const { nextRefresh } = this[SUPERVISOR];
    if (this.isRefreshing) {
      // iovalkey would call back at once, and a `connect()` that relies on the result would hang.
      if (done) nextRefresh.push(done);
      return;
    }
    const callers = [done, ...nextRefresh.splice(0)];
    super.refreshSlotsCache((error) => {
      for (const caller of callers) caller?.(error);
      if (nextRefresh.length) this.refreshSlotsCache();
      // A caller may be the periodic refresh, which has just set its next timer.
      if (this[SUPERVISOR].closed) this.clearNodesRefreshInterval();
    });
  }

  override readyCheck(done: Callback<string>): void {
    const supervisor = this[SUPERVISOR];
    super.readyCheck((error, state) => {
      const cause = error ?? (state ? new Error(`the cluster's state is "${state}"`) : undefined);
      if (cause) supervisor.noteFailure(cause, supervisor.address, cause instanceof ReplyError);
      done(supervisor.closed ? supervisor.failure : cause);
    });
  }

  /** iovalkey would keep commands waiting for as long as it reconnects, which is for ever. */
  override handleCloseEvent(reason?: Error): void {
    const supervisor = this[SUPERVISOR];
    if (reason) supervisor.noteFailure(reason, supervisor.address, false);
    if (supervisor.lastFailure) supervisor.failures++;
    supervisor.losses.told = false;
    supervisor.onAttemptFailed?.();
    super.handleCloseEvent(reason);
    supervisor.keepAlive.unrefTimer(this.reconnectTimeout);
    if (supervisor.lastFailure?.lasting || this.retryAttempts % (supervisor.maxRetries + 1) === 0) {
      this.flushQueue();
    }
  }

  override flushQueue(): void {
    const { delayQueue, [SUPERVISOR]: supervisor } = this;
    const { failure } = supervisor;
    super.flushQueue(failure);
    super.invokeReadyDelayedCallbacks(failure);
    if (this.status !== "end") return;
    cancelReconnect(this);
    supervisor.keepAlive.release();
    for (const [bucket, timer] of Object.entries(delayQueue.timeouts)) {
      clearTimeout(timer ?? undefined);
      delayQueue.timeouts[bucket] = null;
      delayQueue.execute(bucket);
    }
  }

  /** Pipelines wait here for the first slots. They give up with the commands, in `flushQueue`. */
  override invokeReadyDelayedCallbacks(error?: Error): void {
    if (!error) super.invokeReadyDelayedCallbacks();
  }

  override delayUntilReady(done: Callback): void {
    super.delayUntilReady(done);
    this[SUPERVISOR].keepAlive.hold();
    if (this.status === "end") this.flushQueue();
  }
}
