import { TLSSocket } from "node:tls";
import { type Callback, Redis } from "iovalkey";
import { backoff } from "../core/backoff.ts";
import { cancelReconnect, isCancelledReconnect } from "./cancelled_reconnect.ts";
import { ConnectionGuard } from "./connection_guard.ts";
import { GUARD } from "./guard.ts";
import { guardSentinels } from "./guard_sentinels.ts";
import { guardSocket } from "./guard_socket.ts";
import { hideSecrets } from "./hide_secrets.ts";
import type { RedisInternals, Sendable } from "./internals.ts";
import { withCallback } from "./with_callback.ts";
import { withCheckedCommands } from "./with_checked_commands.ts";

/** With the shared backoff, about eight seconds. */
export const MAX_RETRIES_PER_REQUEST = 10;

const DEFAULTS = {
  retryStrategy: backoff,
  maxRetriesPerRequest: MAX_RETRIES_PER_REQUEST,
  sentinelRetryStrategy: null,
};

/** Turns a lazy client that iovalkey made for itself into one of the class `Kind`. */
export function adopt(client: Redis, Kind: { prototype: object }): ConnectionGuard {
  const guarded: GuardedRedis = Object.setPrototypeOf(client, Kind.prototype);
  return guarded[GUARD] = new ConnectionGuard(guarded);
}

/**
 * The hooks that put a {@linkcode ConnectionGuard} in charge of iovalkey's client. It has no fields:
 * the base constructor calls these methods, and adopted clients never run this one.
 */
export class GuardedRedis extends withCheckedCommands<RedisInternals>(Redis) {
  declare [GUARD]: ConnectionGuard;

  override parseOptions(...args: unknown[]): void {
    try {
      super.parseOptions(...args, DEFAULTS);
    } catch (error) {
      if (!(error instanceof TypeError || error instanceof URIError)) throw error;
      // The parser's own error quotes the URL, password and all.
      throw new TypeError(
        "Invalid Valkey URL. Expected valkey://user:password@host:port/database, " +
          "with special characters percent-encoded.",
      );
    }
    if (!Number.isInteger(this.options.db ?? 0)) {
      throw new TypeError("The database, in the URL's path or the db option, must be an integer");
    }
    this[GUARD] = new ConnectionGuard(this);
  }

  override connect(callback?: Callback<void>): Promise<void> {
    const guard = this[GUARD];
    if (["connecting", "connect", "ready"].includes(this.status)) {
      return withCallback(super.connect(), callback);
    }
    if (isCancelledReconnect(this)) return Promise.resolve();
    if (this.connectionEpoch === 0) {
      const connect = this.connector.connect.bind(this.connector);
      this.connector.connect = (emit) => connect(emit).then(guardSocket);
      guardSentinels(this, guard, (sentinel) => adopt(sentinel, GuardedRedis));
    }
    return withCallback(super.connect().catch(() => Promise.reject(guard.failure)), callback);
  }

  override disconnect(reconnect = false): void {
    const { status, connector, [GUARD]: guard } = this;
    if (!reconnect) {
      guard.closed = true;
      guard.dependents.disconnect();
    }
    if (status === "end" || (reconnect && status === "reconnecting")) return;
    guard.outbox.flush();
    super.disconnect(reconnect);
    if (status === "reconnecting") {
      this.setStatus("end");
      guard.rejectWaiting();
    } else if (status !== "ready" || this.commandQueue.length === 0) {
      // No reply is owed, so the server's goodbye is not worth a wait.
      const { stream } = connector;
      // Deno 2.5 leaks a socket that is destroyed while it connects.
      const opened = stream instanceof TLSSocket ? "secureConnect" : "connect";
      if (status === "connecting") stream?.once(opened, () => stream.destroy());
      else stream?.destroy();
    }
  }

  override sendCommand(command: Sendable): unknown {
    this[GUARD].send(command);
    return command.promise;
  }

  override setStatus(status: RedisInternals["status"], detail?: unknown): void {
    if (status === "end") cancelReconnect(this);
    this[GUARD].beforeStatus(status);
    super.setStatus(status, detail);
  }

  override _readyCheck(done: Callback<Record<string, string>>): void {
    this[GUARD].open(done);
  }

  override flushQueue(error: Error): void {
    // While connecting, it is the connector that failed, with no socket to close.
    if (this.status === "connecting") this[GUARD].failWithoutSocket(error);
    this[GUARD].rejectWaiting();
  }

  override recoverFromFatalError(_commandError: Error, error: Error): void {
    this[GUARD].cut(error);
  }

  /** iovalkey calls this for every error reply. */
  override handleReconnection(error: Error, item: { command: Sendable }): void {
    hideSecrets(error);
    if (this.status === "connect") return item.command.reject(error);
    this[GUARD].outbox.refused(item.command, error);
    super.handleReconnection(error, item);
  }

  /** The watchdog serves `socketTimeout`; iovalkey's timer would cut blocking commands short. */
  override setSocketTimeout(): void {}

  override silentEmit(event: string, detail?: unknown): boolean {
    if (event === "error") this[GUARD].noteError(detail as Error);
    return this.listenerCount(event) > 0 && super.silentEmit(event, detail);
  }

  /** Commands carry every error, so one that nobody listens for need not end the process. */
  override emit(event: string | symbol, ...args: unknown[]): boolean {
    return (event !== "error" || this.listenerCount(event) > 0) && super.emit(event, ...args);
  }
}
