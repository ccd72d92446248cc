import { type Callback, Command, Redis } from "iovalkey";
import type { Buffer } from "node:buffer";
import { blockingMs, isRead } from "./command_traits.ts";
import { CLOSED, ConnectionError, NodeLostError, OutcomeUnknownError } from "./errors.ts";
import { ExactIntegers } from "./exact_integers.ts";
import { type Activity, Dependents, type Guard } from "./guard.ts";
import { handshake } from "./handshake.ts";
import type { RedisInternals, Sendable, TimedCommand } from "./internals.ts";
import { Outbox } from "./outbox.ts";
import { replyFramer } from "./reply_framer.ts";
import { Watchdog } from "./watchdog.ts";

/**
 * System errors that a restart or a network hiccup explains, so that commands keep waiting. The last
 * is from Deno 2.5, whose lookup of a good host name now and then gives no address.
 */
const PASSING = /^(E(?!RR_|TIMEDOUT|PROTO|PERM|ACCES)[A-Z_]+|ERR_INVALID_IP_ADDRESS)$/;

/** Sees one client's commands safely through the life and death of its connections. */
export class ConnectionGuard implements Guard {
  readonly dependents = new Dependents();
  readonly outbox: Outbox;
  closed = false;
  failures = 0;
  /** True for a client that a cluster owns, and to which it must hand commands back. */
  isNode = false;
  /** Runs as the client ends, a tick before the `end` event. */
  onEnd?: () => void;
  readonly #client: RedisInternals;
  readonly #watchdog: Watchdog;
  #attempt?: AbortController;
  /** The first error of the current connection. */
  #cause?: Error;
  /** Why there is no connection. */
  #failure?: ConnectionError;
  #borrowed: { auth?: string | string[]; checksReady?: boolean } = {};

  constructor(client: RedisInternals) {
    this.#client = client;
    this.#watchdog = new Watchdog(client, (error) => this.cut(error));
    this.outbox = new Outbox(client, () => this.#watchdog.start());
    // Writes are joined anyway, and a script would fall behind the commands issued after it.
    client.options.enableAutoPipelining = false;
  }

  get address(): string {
    const { path, host, port, sentinels, name } = this.#client.options;
    if (!sentinels) return path || `${host}:${port}`;
    return `${name} (sentinels ${sentinels.map(({ host, port }) => `${host}:${port}`).join(", ")})`;
  }

  get activity(): Activity {
    if (this.#client.status === "wait") return "idle";
    const oldest = this.#client.commandQueue.peekFront()?.command;
    if (oldest && blockingMs(oldest)) return "blocked";
    if (this.#client.status !== "connect") return oldest || this.outbox.length ? "busy" : "idle";
    // Only the handshake is in flight, and a server may take minutes to load its data.
    return !this.outbox.length ? "idle" : oldest ? "busy" : "blocked";
  }

  get failure(): ConnectionError {
    if (!this.closed && this.#failure) return this.#failure;
    return this.isNode
      ? new NodeLostError(`The connection to ${this.address} is closed.`)
      : new ConnectionError(CLOSED);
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
    if (typeof options.commandTimeout === "number") this.#limit(command, options.commandTimeout);
    this.outbox.add(command);
  }

  rejectWaiting(): void {
    const waiting = this.outbox.takeAll();
    if (waiting.length === 0) return;
    const { failure } = this;
    for (const command of waiting) {
      this.outbox.transactions.leaveOut(command, failure);
      if (command.name === "quit") {
        command.resolve("OK");
        queueMicrotask(() => this.#client.disconnect());
      } else command.reject(failure);
    }
  }

  noteError(error: Error): void {
    this.#cause ??= error;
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
      this.#cause = undefined;
    } else if (status === "connect") this.#borrowHandshake();
    else if (status === "ready") this.#failure = undefined;
    else if (status === "close") this.#onClose();
    else if (status === "end") {
      if (this.closed) this.dependents.disconnect();
      this.onEnd?.();
    }
  }

  /** Takes over the new socket, and calls `done` when commands may follow. */
  async open(done: Callback<Record<string, string>>): Promise<void> {
    const client = this.#client;
    const { options, stream } = client;
    const { database } = this.outbox;
    const { signal } = this.#attempt = new AbortController();
    options.enableReadyCheck = this.#borrowed.checksReady;
    client.condition.select = database;
    if (client.prevCondition) client.prevCondition.select = database;
    if (!stream.writable) return;
    this.#listen();

    const ask = (name: string, args: (string | number)[]) => {
      this.#watchdog.start();
      const command = new Command(name, args, { replyEncoding: "utf8" });
      return Redis.prototype.sendCommand.call(client, command) as Promise<string>;
    };
    try {
      const { maxLoadingRetryTime } = options;
      const info = await handshake({
        ...this.#borrowed,
        ask,
        database,
        maxLoadingRetryTime,
        signal,
      });
      if (signal.aborted || !stream.writable) return;
      // `done` issues the connection's own set-up, such as READONLY and the old subscriptions.
      const waiting = this.outbox.takeAll();
      done(null, info);
      const setUp = this.outbox.takeAll();
      for (const { promise } of setUp) promise.catch(() => {});
      this.outbox.putFirst(setUp.concat(waiting));
    } catch (error) {
      if (!signal.aborted) this.cut(error as Error);
    }
  }

  /** Empties iovalkey's handshake, and makes it call `_readyCheck`, which leads to `open`. */
  #borrowHandshake(): void {
    const { condition, options } = this.#client;
    this.#borrowed = { auth: condition.auth, checksReady: options.enableReadyCheck };
    condition.auth = undefined;
    condition.select = 0;
    options.enableReadyCheck = true;
  }

  #listen(): void {
    const { stream, commandQueue } = this.#client;
    const parse = stream.listeners("data")[0] as (bytes: Buffer) => void;
    const integers = new ExactIntegers();
    const frame = replyFramer(parse, (value) => {
      const oldest = commandQueue.peekFront();
      if (oldest) integers.expect(oldest.command, value);
    });
    stream.on("data", (chunk: Buffer) => {
      this.#watchdog.heard = true;
      frame(chunk);
    });
    stream.off("data", parse);
    stream.on("drain", this.outbox.flush);
  }

  #onClose(): void {
    const client = this.#client;
    this.#watchdog.stop();
    this.#attempt?.abort();
    // On `disconnect()` the connector would set a timer for this socket, and never clear it.
    client.connector.stream = undefined;
    const inFlight = client.commandQueue.toArray().map(({ command }) => command);
    client.commandQueue.clear();
    // QUIT was written.
    this.closed ||= client.manuallyClosing;

    const cause = this.#cause;
    const code = (cause as { code?: string } | undefined)?.code;
    const wasOpen = client.status === "ready" || client.status === "monitoring";
    let reason = cause?.message.replace(/\.$/, "") ?? "the connection was closed";
    // Deno 2.5 verifies the certificate during the first write, and tells no more than this.
    if (code === "UNKNOWN" && client.options.tls && !wasOpen) {
      reason = "the TLS handshake failed, most likely on a certificate that is not trusted";
    }
    const message = this.closed
      ? CLOSED
      : `${wasOpen ? "Lost the connection to" : "Cannot connect to"} ${this.address}: ${reason}.`;
    const passing = wasOpen || !cause || PASSING.test(code ?? "");
    const Failure = this.isNode && passing ? NodeLostError : ConnectionError;
    this.#failure = new Failure(message, { cause });

    if (wasOpen) {
      return this.outbox.recover(inFlight, { message, cause, silent: code === "ETIMEDOUT" });
    }
    this.failures++;
    for (const command of inFlight) command.reject(this.#failure);
    if (!passing) this.rejectWaiting();
  }

  /** Settles `command` if it cannot wait for a connection. */
  #mayWait(command: Sendable): boolean {
    const client = this.#client;
    if (command.name === "quit" && client.status !== "end" && this.outbox.length === 0) {
      client.disconnect();
      command.resolve("OK");
      return false;
    }
    if (client.status === "wait") client.connect().catch(() => {});
    if (client.status === "end") command.reject(this.failure);
    else if (client.options.enableOfflineQueue) return true;
    else {
      const message = `Not connected to ${this.address}, and enableOfflineQueue is false.`;
      command.reject(new ConnectionError(message, { cause: this.#failure }));
    }
    return false;
  }

  /** iovalkey's `commandTimeout` would send the command later all the same. */
  #limit(command: Sendable, ms: number): void {
    command.written = false;
    (command as TimedCommand)._commandTimeoutTimer ??= setTimeout(() => {
      const message = `Command timed out after ${ms} ms on ${this.address}.`;
      command.withdrawn = command.written && !isRead(command)
        ? new OutcomeUnknownError(`${message} The ${command.name} command was sent and may run.`)
        : new ConnectionError(message, { cause: this.#failure });
      command.reject(command.withdrawn);
    }, ms);
  }
}
