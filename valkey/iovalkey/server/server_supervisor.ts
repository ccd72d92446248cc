import { Buffer } from "node:buffer";
import { exists, hasFlag } from "@iovalkey/commands";
import type { Callback } from "iovalkey";
import { blockingMs } from "../../commands/command_traits.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { bufferOverflow, CLOSED, ConnectionError, NodeLostError } from "../../errors.ts";
import { KeepAlive } from "../../connection/keep_alive.ts";
import { LoginRenewer } from "../../connection/login_renewer.ts";
import { LossReporter } from "../../connection/loss_reporter.ts";
import { Outbox } from "../../connection/outbox.ts";
import { SilenceTimer } from "../../connection/silence_timer.ts";
import {
  type Activity,
  Dependents,
  MOST_REFUSALS,
  type Supervisor,
} from "../../connection/supervisor.ts";
import type { RedisInternals } from "../internals.ts";
import { closeReason, looksLikeTls } from "./close_reason.ts";
import { withdrawAfter } from "./command_timeout.ts";
import { IovalkeyConnection } from "./iovalkey_connection.ts";
import { Opening } from "./opening.ts";

/** The {@linkcode Supervisor} of a client of one server. */
export class ServerSupervisor implements Supervisor {
  readonly dependents = new Dependents();
  readonly outbox: Outbox;
  readonly losses: LossReporter;
  readonly keepAlive: KeepAlive = new KeepAlive(
    () => this.#client.options,
    () => this.activity !== "idle" || this.#isFirstAttempt,
  );
  closed = false;
  failures = 0;
  disconnects = 0;
  /** Attempts to connect that were refused, since the last that succeeded. */
  refusals = 0;
  /** True if the last connection had no TLS, and ended as if the server wanted it. */
  mayNeedTls = false;
  /** Why there is no connection. */
  outage?: ConnectionError;
  /** True for a client that a cluster owns, and to which it must hand commands back. */
  isNode = false;
  /** Runs as a connection closes, before its commands are settled. */
  onClose?: () => void;
  /** Runs as the client ends, a tick before the `end` event. */
  onEnd?: () => void;
  /** Runs when an attempt to connect, or to log in again, is refused. */
  onRefused?: (error: ConnectionError) => void;
  onMessagesLost?: (error: Error) => void;
  /** The server's INFO as of the latest handshake. */
  info: Record<string, string> = {};
  readonly #client: RedisInternals;
  readonly #connection: IovalkeyConnection;
  readonly #silence: SilenceTimer;
  readonly #renewer: LoginRenewer;
  #opening?: Opening;
  #wasEverAnswered = false;
  /** The first error of the current connection. */
  #cause?: Error;

  constructor(client: RedisInternals) {
    this.#client = client;
    const connection = this.#connection = new IovalkeyConnection(client);
    // A node's commands may yet be routed anew, so it is the cluster that reports their loss.
    this.losses = new LossReporter(
      client,
      () => !this.isNode && !this.closed && client.listenerCount("error") > 0,
    );
    this.outbox = new Outbox(connection, this.losses, () => this.#silence.start());
    this.#silence = new SilenceTimer(connection, {
      send: (command) => this.send(command),
      waitingTimeoutMs: () => this.outbox.longestTimeoutMs,
      onSilence: (error) => this.cut(error),
    });
    this.#renewer = new LoginRenewer(connection, this.outbox, (error) => {
      client.emit("error", error);
      this.onRefused?.(error);
    }, () => this.address);
    // Writes are joined anyway, and a script would fall behind the commands issued after it.
    client.options.enableAutoPipelining = false;
  }

  get address(): string {
    const { path, host, port, sentinels, name } = this.#client.options;
    if (!sentinels) return path || `${host}:${port}`;
    return `${name} (sentinels ${sentinels.map(({ host, port }) => `${host}:${port}`).join(", ")})`;
  }

  get database(): number {
    return this.outbox.nextDatabase;
  }

  get epoch(): number {
    return this.#client.connectionEpoch;
  }

  get activity(): Activity {
    if (this.#client.status === "wait") return "idle";
    const oldest = this.#client.commandQueue.peekFront()?.command;
    if (oldest && blockingMs(oldest)) return "blocked";
    if (this.#client.status !== "connect") return oldest || this.outbox.length ? "busy" : "idle";
    // Only the handshake is in flight, and a server may take minutes to load its data.
    if (!this.outbox.length) return "idle";
    return oldest || this.#opening?.awaitsCredentials ? "busy" : "blocked";
  }

  get failure(): ConnectionError {
    if (!this.closed && this.outage) return this.outage;
    return new (this.isNode ? NodeLostError : ConnectionError)(CLOSED);
  }

  /**
   * Whoever made the client may await `connect()`. Later attempts are automatic, and nobody awaits
   * them.
   */
  get #isFirstAttempt(): boolean {
    return this.epoch === 1 && ["connecting", "connect"].includes(this.#client.status);
  }

  send(command: Sendable): void {
    const { status, options } = this.#client;
    if (command.withdrawn) {
      command.reject(command.withdrawn);
      // It keeps its place in the line, where it spoils a transaction or what follows a select.
      if (status !== "end") this.outbox.add(command);
      return;
    }
    // A cluster sends ASKING and drops its promise.
    if (this.isNode && command.name === "asking") command.promise.catch(() => {});
    if (status !== "ready" && !this.#mayWait(command)) return;
    if (typeof options.commandTimeout === "number" && !command.timeoutMs) {
      withdrawAfter(options.commandTimeout, command, this);
    }
    this.keepAlive.hold();
    this.outbox.add(command);
  }

  rejectWaiting(): void {
    const waiting = this.outbox.takeAll();
    if (waiting.length === 0) return;
    const { failure } = this;
    for (const command of waiting) {
      this.outbox.transactions.leaveOut(command, failure);
      if (command.name === "quit") {
        command.resolve(Buffer.from("OK"));
        queueMicrotask(() => this.#client.disconnect());
      } else this.losses.reject(command, failure);
    }
  }

  noteError(error: Error): void {
    this.#cause ??= error;
    this.losses.told ||= this.#client.listenerCount("error") > 0;
  }

  failWithoutSocket(error: Error): void {
    this.noteError(error);
    this.#onClose();
  }

  /** Ends the current connection because of `error`. */
  cut(error: Error): void {
    this.#client.stream.removeAllListeners("data");
    this.#client.silentEmit("error", error);
    this.#client.stream.destroy();
  }

  /** Runs before iovalkey acts on a change of status. */
  beforeStatus(status: RedisInternals["status"]): void {
    if (status === "connecting") {
      this.closed = this.#client.manuallyClosing = false;
      this.#cause = this.#opening = undefined;
      if (this.epoch === 1) this.keepAlive.hold();
    } else if (status === "connect") {
      this.keepAlive.unrefSocket(this.#client.stream);
      this.#opening = new Opening(this.#client, this.#connection, this.outbox, this.#silence);
    } else if (status === "ready") {
      this.outage = undefined;
      this.refusals = 0;
      this.#renewer.start(this.#opening!.expiresAt);
      this.losses.told = false;
    } else if (status === "close") this.#onClose();
    else if (status === "reconnecting") {
      // iovalkey sets the timer next.
      queueMicrotask(() => this.keepAlive.unrefTimer(this.#client.reconnectTimeout));
    } else if (status === "end") {
      this.keepAlive.release();
      if (this.closed) this.dependents.disconnect();
      this.onEnd?.();
    }
  }

  /** Takes over the new socket, and calls `done` when commands may follow. */
  open(done: Callback<Record<string, string>>): void {
    this.#opening!.run((_, info = {}) => {
      const overflow = bufferOverflow(this.info, info);
      this.info = info;
      done(null, info);
      if (overflow) this.onMessagesLost?.(overflow);
    }, (error) => this.cut(error));
  }

  #onClose(): void {
    const client = this.#client;
    this.#silence.stop();
    this.#opening?.abort();
    this.#renewer.stop();
    this.disconnects++;
    this.onClose?.();
    // On `disconnect()` the connector would set a timer for this socket, and never clear it.
    client.connector.stream = undefined;
    const inFlight = client.commandQueue.toArray().map(({ command }) => command);
    client.commandQueue.clear();
    // QUIT was written.
    this.closed ||= client.manuallyClosing;

    const cause = this.#cause;
    const wasOpen = client.status === "ready" || client.status === "monitoring";
    const { silent, passing, refused, ...reason } = closeReason(
      this.address,
      wasOpen,
      cause,
      client.options,
    );
    const message = this.closed ? CLOSED : reason.message + this.#tlsHint(wasOpen);
    const Failure = this.isNode && passing ? NodeLostError : ConnectionError;
    this.outage = new Failure(message, { cause });

    if (wasOpen) {
      const resendsReads = client.options.autoResendUnfulfilledCommands;
      return this.outbox.recover(inFlight, { message, cause, silent, resendsReads });
    }
    this.failures++;
    for (const command of inFlight) command.reject(this.outage);
    if (!passing) this.rejectWaiting();
    if (!refused || this.closed) return;
    this.refusals++;
    this.onRefused?.(this.outage);
    if (this.refusals >= MOST_REFUSALS && !this.isNode) this.onMessagesLost?.(this.outage);
  }

  /** A server that has answered before is no reason to suspect TLS. */
  #tlsHint(wasOpen: boolean): string {
    const { tls, sentinels, enableTLSForSentinelMode } = this.#client.options;
    const isPlain = !tls || (sentinels && !enableTLSForSentinelMode);
    const opening = this.#opening;
    this.mayNeedTls = Boolean(isPlain && opening && !this.#wasEverAnswered) &&
      looksLikeTls(this.#cause, opening!.isAnswered);
    this.#wasEverAnswered ||= !this.mayNeedTls && Boolean(opening?.isAnswered);
    if (!this.mayNeedTls || wasOpen) return "";
    return sentinels
      ? " If the server needs TLS, set tls: {} and enableTLSForSentinelMode: true."
      : " If the server needs TLS, use a valkeys:// URL or the option tls: {}.";
  }

  /** Settles `command` if it cannot wait for a connection. */
  #mayWait(command: Sendable): boolean {
    const client = this.#client;
    if (command.name === "quit" && client.status !== "end" && this.outbox.length === 0) {
      client.disconnect();
      command.resolve(Buffer.from("OK"));
      return false;
    }
    if (client.status === "wait") client.connect().catch(() => {});
    // iovalkey lets a `connect` handler send what the server takes while it loads its data.
    const setsUp = client.status === "connect" && exists(command.name) &&
      hasFlag(command.name, "loading");
    if (client.status === "end") this.losses.reject(command, this.failure);
    else if (client.options.enableOfflineQueue || setsUp) return true;
    else {
      const message = "Stream isn't writeable and enableOfflineQueue options is false: " +
        `not connected to ${this.address}.`;
      this.losses.reject(command, new ConnectionError(message, { cause: this.outage }));
    }
    return false;
  }
}
