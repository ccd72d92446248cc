import { type Callback, Redis } from "iovalkey";
import { backoff } from "../../../core/retry.ts";
import { checkOptions } from "../../check_options.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { MAX_RETRIES_PER_REQUEST } from "../../connection/max_retries.ts";
import { SUPERVISOR } from "../../connection/supervisor.ts";
import { hideSecrets } from "../../errors.ts";
import { fragmentOptions } from "../../url_fragment.ts";
import { withCallback } from "../commands/command_methods.ts";
import { withCheckedCommands } from "../commands/with_checked_commands.ts";
import {
  cancelReconnect,
  destroyOnceOpen,
  isCancelledReconnect,
  silenceAfterClose,
} from "../deno_2_5.ts";
import type { RedisInternals } from "../internals.ts";
import { leaveToRetryStrategy, patchSentinels } from "./sentinels.ts";
import { ServerSupervisor } from "./server_supervisor.ts";

const DEFAULTS = {
  retryStrategy: backoff,
  maxRetriesPerRequest: MAX_RETRIES_PER_REQUEST,
  sentinelRetryStrategy: leaveToRetryStrategy,
  sentinelReconnectStrategy: backoff,
  failoverDetector: true,
};

/** Turns a lazy client that iovalkey made for itself into one of the class `Kind`. */
export function adopt(client: Redis, Kind: { prototype: object }): ServerSupervisor {
  const patched: PatchedRedis = Object.setPrototypeOf(client, Kind.prototype);
  return patched[SUPERVISOR] = new ServerSupervisor(patched);
}

/**
 * The hooks that put a {@linkcode ServerSupervisor} in charge of iovalkey's client. It has no fields:
 * the base constructor calls these methods, and adopted clients never run this one.
 */
export class PatchedRedis extends withCheckedCommands<RedisInternals>(Redis) {
  declare [SUPERVISOR]: ServerSupervisor;

  override parseOptions(...args: unknown[]): void {
    const fragment = fragmentOptions(args);
    try {
      super.parseOptions(...args, fragment, DEFAULTS);
    } catch (error) {
      if (!(error instanceof TypeError || error instanceof URIError)) throw error;
      // The parser's own error quotes the URL, password and all.
      throw new TypeError(
        "Invalid Valkey URL. Expected valkey://user:password@host:port/database, " +
          "with special characters percent-encoded.",
      );
    }
    checkOptions(this.options);
    if (!Number.isInteger(this.options.db ?? 0)) {
      throw new TypeError("The database, in the URL's path or the db option, must be an integer");
    }
    this[SUPERVISOR] = new ServerSupervisor(this);
  }

  override connect(callback?: Callback<void>): Promise<void> {
    const supervisor = this[SUPERVISOR];
    if (["connecting", "connect", "ready"].includes(this.status)) {
      return withCallback(super.connect(), callback);
    }
    if (isCancelledReconnect(this)) return Promise.resolve();
    if (this.connectionEpoch === 0) {
      const connect = this.connector.connect.bind(this.connector);
      // iovalkey listens for one error of a socket only, and a second would be uncaught.
      this.connector.connect = (emit) =>
        connect(emit).then((socket) => {
          supervisor.keepAlive.unrefSocket(socket);
          return silenceAfterClose(socket).on("error", () => {});
        });
      patchSentinels(this, supervisor, (sentinel) => adopt(sentinel, PatchedRedis));
    }
    return withCallback(super.connect().catch(() => Promise.reject(supervisor.failure)), callback);
  }

  override disconnect(reconnect = false): void {
    const { status, connector, [SUPERVISOR]: supervisor } = this;
    if (!reconnect) {
      supervisor.closed = true;
      supervisor.dependents.disconnect();
    }
    if (status === "end" || (reconnect && status === "reconnecting")) return;
    if (!reconnect) supervisor.outbox.flush();
    super.disconnect(reconnect);
    if (status === "reconnecting") {
      this.setStatus("end");
      supervisor.rejectWaiting();
    } else if (status !== "ready" || this.commandQueue.length === 0) {
      // No reply is pending, so there is no need to wait for the server to close its side.
      const { stream } = connector;
      if (stream && status === "connecting") destroyOnceOpen(stream);
      else stream?.destroy();
    }
  }

  override sendCommand(command: Sendable): unknown {
    this[SUPERVISOR].send(command);
    return command.promise;
  }

  override setStatus(status: RedisInternals["status"], detail?: unknown): void {
    if (status === "end") cancelReconnect(this);
    this[SUPERVISOR].beforeStatus(status);
    super.setStatus(status, detail);
  }

  override _readyCheck(done: Callback<Record<string, string>>): void {
    this[SUPERVISOR].open(done);
  }

  override flushQueue(error: Error): void {
    // While connecting, it is the connector that failed, with no socket to close.
    if (this.status === "connecting") this[SUPERVISOR].failWithoutSocket(error);
    this[SUPERVISOR].rejectWaiting();
  }

  override recoverFromFatalError(_commandError: Error, error: Error): void {
    this[SUPERVISOR].cut(error);
  }

  /** iovalkey calls this for every error reply. It would resend a transaction's commands singly. */
  override handleReconnection(error: Error, { command }: { command: Sendable }): void {
    hideSecrets(error);
    if (this.status === "connect") return command.reject(error);
    const supervisor = this[SUPERVISOR];
    if (supervisor.outbox.refused(command, error)) {
      // Each connection succeeds, which would start `retryStrategy` at its shortest wait again.
      this.retryAttempts = Math.max(0, supervisor.outbox.refusals - 1);
      this.disconnect(true);
    } else if (command.name === "subscribe") supervisor.onMessagesLost?.(error);
  }

  override silentEmit(event: string, detail?: unknown): boolean {
    if (event === "error") this[SUPERVISOR].noteError(detail as Error);
    return this.listenerCount(event) > 0 && super.silentEmit(event, detail);
  }

  /** Commands carry every error, so one that nobody listens for need not end the process. */
  override emit(event: string | symbol, ...args: unknown[]): boolean {
    return (event !== "error" || this.listenerCount(event) > 0) && super.emit(event, ...args);
  }
}
