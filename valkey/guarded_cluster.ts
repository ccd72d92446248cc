import { type Callback, Cluster, type Redis, ReplyError } from "iovalkey";
import { backoff } from "../core/backoff.ts";
import { cancelReconnect, isCancelledReconnect } from "./cancelled_reconnect.ts";
import { ClusterGuard } from "./cluster_guard.ts";
import type { ConnectionGuard } from "./connection_guard.ts";
import { ConnectionError, NodeLostError } from "./errors.ts";
import { finishAndClose, GUARD, guardOf } from "./guard.ts";
import { guardSubscriber } from "./guard_subscriber.ts";
import { adopt } from "./guarded_redis.ts";
import type { ClusterInternals, PipelineStream, RetryHandlers, Sendable } from "./internals.ts";
import { withCallback } from "./with_callback.ts";
import { withCheckedCommands } from "./with_checked_commands.ts";

/** The hooks that make iovalkey's cluster use guarded nodes, and settle every command. */
export class GuardedCluster extends withCheckedCommands<ClusterInternals>(Cluster) {
  declare [GUARD]: ClusterGuard;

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
    const guard = this[GUARD] = new ClusterGuard(this);
    const adoptNode = (node: Redis) => {
      adopt(node, Node);
      guard.addNode(node);
    };
    this.connectionPool.prependListener("+node", adoptNode);
    guardSubscriber(this, adoptNode);
    // Without a listener iovalkey prints the error, which the commands carry anyway.
    this.on("error", () => {});
    this.options.lazyConnect = options.lazyConnect;
    if (!options.lazyConnect) this.connect().catch(() => {});
  }

  override connect(): Promise<void> {
    if (["connecting", "connect", "ready"].includes(this.status)) return super.connect();
    if (isCancelledReconnect(this)) return Promise.resolve();
    const guard = this[GUARD];
    guard.closed = this.manuallyClosing = false;
    guard.lastFailure = undefined;
    return new Promise((resolve, reject) => {
      // iovalkey's own promise stays pending when the ready check fails.
      guard.onAttemptFailed = () => reject(guard.failure);
      super.connect().then(resolve, guard.onAttemptFailed);
    });
  }

  override disconnect(reconnect = false): void {
    const { status, [GUARD]: guard } = this;
    if (reconnect) {
      if (status !== "end" && status !== "reconnecting") super.disconnect(true);
      return;
    }
    guard.closed = true;
    const hadNodes = this.connectionPool.getNodes().length > 0;
    if (status !== "end") super.disconnect();
    guard.dependents.disconnect();
    // iovalkey ends when its last node leaves, so with none it never would.
    if (!hadNodes && status !== "wait" && status !== "end") this.handleCloseEvent();
  }

  quit(callback?: Callback<"OK">): Promise<"OK"> {
    return withCallback(finishAndClose(this).then(() => "OK" as const), callback);
  }

  /** iovalkey forgets a node when its connection drops, though the node still holds its slots. */
  override nodes(role?: string): Redis[] {
    if (this.status === "ready") {
      for (const address of new Set(this.slots.flatMap((owners) => owners[0] ?? []))) {
        if (this.connectionPool.getInstanceByKey(address)) continue;
        this.connectionPool.findOrCreate(this.natMapper(address));
      }
    }
    return super.nodes(role);
  }

  override sendCommand(command: Sendable, stream?: PipelineStream, node?: { redis?: Redis }) {
    const guard = this[GUARD];
    const refusal = command.withdrawn ?? (this.status === "end" ? guard.failure : undefined);
    if (refusal) {
      command.reject(refusal);
      return command.promise;
    }
    if (guard.watchLost && (command.name === "exec" || command.name === "unwatch")) {
      // The node that gets this EXEC is a new client, which knows nothing of the old one's WATCH.
      if (node?.redis) guardOf<ConnectionGuard>(node.redis).outbox.transactions.watchLost = true;
      if (node?.redis || command.name === "unwatch") guard.watchLost = false;
    }
    return super.sendCommand(command, stream, node);
  }

  /** Holds commands that did not run through a failover. For a pipeline, `error` is a bare copy. */
  override handleError(
    error: Error,
    budget: { value?: number; outages?: number },
    handlers: RetryHandlers,
  ): void {
    const { [GUARD]: guard, options, status } = this;
    const clusterDown = error.message.startsWith("CLUSTERDOWN");
    if (guard.closed || status === "end") return handlers.defaults();
    if (error.name !== NodeLostError.name && !clusterDown) {
      if (error.name === "ReplyError") return super.handleError(error, budget, handlers);
      return handlers.defaults();
    }
    const leastDelay = clusterDown ? options.retryDelayOnClusterDown : options.retryDelayOnFailover;
    budget.outages = (budget.outages ?? 0) + 1;
    budget.value = undefined;
    if (!leastDelay || status === "connect" || budget.outages > guard.maxRetries) {
      return handlers.defaults();
    }
    this.delayQueue.push("failover", handlers.connectionClosed, {
      timeout: Math.max(leastDelay, backoff(budget.outages)),
      callback: (retry) => this.refreshSlotsCache(retry),
    });
  }

  /** iovalkey asks for the slots on a duplicate of `node`, which nothing would close. */
  override getInfoFromNode(node: Redis, done: Callback<void>): void {
    const guard = this[GUARD];
    const duplicate: Redis["duplicate"] = (options) => {
      const client = guard.dependents.add(node.duplicate(options));
      guardOf<ConnectionGuard>(client).isNode = true;
      return client;
    };
    super.getInfoFromNode({ duplicate }, (error) => {
      if (error) {
        const lasting = error instanceof ReplyError || error.name === ConnectionError.name;
        guard.noteFailure(error, guardOf(node).address, lasting);
      } else guard.lastFailure = undefined;
      done(error);
    });
  }

  override refreshSlotsCache(done?: Callback<void>): void {
    const { nextRefresh } = this[GUARD];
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
      if (this[GUARD].closed) this.clearNodesRefreshInterval();
    });
  }

  override readyCheck(done: Callback<string>): void {
    const guard = this[GUARD];
    super.readyCheck((error, state) => {
      const cause = error ?? (state ? new Error(`the cluster's state is "${state}"`) : undefined);
      if (cause) guard.noteFailure(cause, guard.address, cause instanceof ReplyError);
      done(guard.closed ? guard.failure : cause);
    });
  }

  /** iovalkey would keep commands waiting for as long as it reconnects, which is for ever. */
  override handleCloseEvent(reason?: Error): void {
    const guard = this[GUARD];
    if (reason) guard.noteFailure(reason, guard.address, false);
    if (guard.lastFailure) guard.failures++;
    guard.onAttemptFailed?.();
    super.handleCloseEvent(reason);
    if (guard.lastFailure?.lasting || this.retryAttempts % (guard.maxRetries + 1) === 0) {
      this.flushQueue();
    }
  }

  override flushQueue(): void {
    const { delayQueue, [GUARD]: guard } = this;
    const { failure } = guard;
    super.flushQueue(failure);
    super.invokeReadyDelayedCallbacks(failure);
    if (this.status !== "end") return;
    cancelReconnect(this);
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
    if (this.status === "end") this.flushQueue();
  }
}
