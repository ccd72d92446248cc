import { Buffer } from "node:buffer";
import { exists, hasFlag } from "@iovalkey/commands";
import { type Callback, Command, Redis } from "iovalkey";
import { blockingMs, isRead } from "../../commands/command_traits.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { ExactIntegers } from "../../connection/exact_integers.ts";
import { handshake } from "../../connection/handshake.ts";
import { LossReporter } from "../../connection/loss_reporter.ts";
import { Outbox } from "../../connection/outbox.ts";
import { replyFramer } from "../../connection/reply_framer.ts";
import { SilenceTimer } from "../../connection/silence_timer.ts";
import { type Activity, Dependents, type Supervisor } from "../../connection/supervisor.ts";
import { CLOSED, ConnectionError, NodeLostError, OutcomeUnknownError } from "../../errors.ts";
import { explainTlsFailure, isSpuriousLookupFailure } from "../deno_2_5.ts";
import type { RedisInternals, TimedCommand } from "../internals.ts";
import { IovalkeyConnection } from "./iovalkey_connection.ts";

/** System errors that a restart or a network hiccup explains, so that commands keep waiting. */
const PASSING = /^E(?!RR_|TIMEDOUT|PROTO|PERM|ACCES)[A-Z_]+$/;

/** The {@linkcode Supervisor} of a client of one server. */
export class ServerSupervisor implements Supervisor {
  readonly dependents = new Dependents();
  readonly outbox: Outbox;
  readonly losses: LossReporter;
  closed = false;
  failures = 0;
  /** True for a client that a cluster owns, and to which it must hand commands back. */
  isNode = false;
  /** Runs as a connection closes, before its commands are settled. */
  onClose?: () => void;
  /** Runs as the client ends, a tick before the `end` event. */
  onEnd?: () => void;
  readonly #client: RedisInternals;
  readonly #silence: SilenceTimer;
  #attempt?: AbortController;
  /** The first error of the current connection. */
  #cause?: Error;
  /** Why there is no connection. */
  #failure?: ConnectionError;
  #borrowed: { auth?: string | string[]; checksReady?: boolean } = {};

  constructor(client: RedisInternals) {
    this.#client = client;
    const connection = new IovalkeyConnection(client);
    // A node's commands may yet be routed anew, so it is the cluster that reports their loss.
    this.losses = new LossReporter(client, () => !this.isNode && client.listenerCount("error") > 0);
    this.outbox = new Outbox(connection, this.losses, () => this.#silence.start());
    this.#silence = new SilenceTimer(connection, {
      send: (command) => this.send(command),
      waitingTimeoutMs: () => this.outbox.longestTimeoutMs,
      onSilence: (error) => this.cut(error),
    });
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
    if (typeof options.commandTimeout === "number" && !command.timeoutMs) {
      this.#limit(command, options.commandTimeout);
    }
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
      this.#cause = undefined;
    } else if (status === "connect") this.#borrowHandshake();
    else if (status === "ready") {
      this.#failure = undefined;
      this.losses.told = false;
    } else if (status === "close") this.#onClose();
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
      this.#silence.start();
      const command = new Command(name, args, { replyEncoding: "utf8" });
      // A store's timeout takes the place of `commandTimeout` here too.
      if (options.commandTimeout && this.outbox.longestTimeoutMs) command.setTimeout = () => {};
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
      this.#silence.heard = true;
      frame(chunk);
    });
    stream.off("data", parse);
    stream.on("drain", this.outbox.flush);
  }

  #onClose(): void {
    const client = this.#client;
    this.#silence.stop();
    this.#attempt?.abort();
    this.onClose?.();
    // On `disconnect()` the connector would set a timer for this socket, and never clear it.
    client.connector.stream = undefined;
    const inFlight = client.commandQueue.toArray().map(({ command }) => command);
    client.commandQueue.clear();
    // QUIT was written.
    this.closed ||= client.manuallyClosing;

    const cause = this.#cause;
    const code = (cause as { code?: string } | undefined)?.code ?? "";
    const { maxRetriesPerRequest, autoResendUnfulfilledCommands, tls } = client.options;
    const wasOpen = client.status === "ready" || client.status === "monitoring";
    const reason = (tls && !wasOpen && explainTlsFailure(code)) ||
      (cause?.message.replace(/\.$/, "") ?? "the connection was closed");
    const message = this.closed
      ? CLOSED
      : `${wasOpen ? "Lost the connection to" : "Cannot connect to"} ${this.address}: ${reason}.`;
    const silent = code === "ETIMEDOUT";
    const waitsForEver = maxRetriesPerRequest === null || Number(maxRetriesPerRequest) < 0;
    const passing = wasOpen || !cause || PASSING.test(code) || isSpuriousLookupFailure(code) ||
      (silent && waitsForEver);
    const Failure = this.isNode && passing ? NodeLostError : ConnectionError;
    this.#failure = new Failure(message, { cause });

    if (wasOpen) {
      const resendsReads = autoResendUnfulfilledCommands;
      return this.outbox.recover(inFlight, { message, cause, silent, resendsReads });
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
      this.losses.reject(command, new ConnectionError(message, { cause: this.#failure }));
    }
    return false;
  }

  /** iovalkey's `commandTimeout` would send the command later all the same. */
  #limit(command: Sendable, ms: number): void {
    command.written = false;
    const timer = (command as TimedCommand)._commandTimeoutTimer ??= setTimeout(() => {
      const message = `Command timed out after ${ms} ms on ${this.address}.`;
      command.withdrawn = command.written && !isRead(command)
        ? new OutcomeUnknownError(`${message} The ${command.name} command was sent and may run.`)
        : new ConnectionError(message, { cause: this.#failure });
      if (this.#client.status === "ready") command.reject(command.withdrawn);
      else this.losses.reject(command, command.withdrawn);
    }, ms);
    if (command.fromStore) command.promise.catch(() => {}).then(() => clearTimeout(timer));
  }
}
