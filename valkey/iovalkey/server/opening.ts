import { type Callback, Command, ReplyError } from "iovalkey";
import { startTimer, stopTimer } from "../../../core/timers.ts";
import type { Sendable } from "../../commands/sendable.ts";
import type { Connection } from "../../connection/connection.ts";
import { askCredentials, type CredentialsOptions } from "../../connection/credentials.ts";
import { handshake } from "../../connection/handshake.ts";
import type { Outbox } from "../../connection/outbox.ts";
import type { SilenceTimer } from "../../connection/silence_timer.ts";
import type { RedisInternals } from "../internals.ts";
import { readReplies } from "../read_replies.ts";

const RESOLVED = Promise.resolve();

/** Takes over one new socket from iovalkey: its handshake, and the way from it to the parser. */
export class Opening {
  /** True while the `credentials` function has not answered. */
  awaitsCredentials = false;
  /** True once the server has sent anything. */
  isAnswered = false;
  /** When the login expires, by `monotonicNow`. */
  expiresAt = Infinity;
  readonly #client: RedisInternals;
  readonly #connection: Connection;
  readonly #outbox: Outbox;
  readonly #silence: SilenceTimer;
  readonly #abort = new AbortController();
  readonly #auth?: string | string[];
  readonly #checksReady?: boolean;

  /** Empties iovalkey's handshake, and makes it call `_readyCheck`, which leads to `run`. */
  constructor(
    client: RedisInternals,
    connection: Connection,
    outbox: Outbox,
    silence: SilenceTimer,
  ) {
    this.#client = client;
    this.#connection = connection;
    this.#outbox = outbox;
    this.#silence = silence;
    const { condition, options } = client;
    this.#auth = condition.auth;
    this.#checksReady = options.enableReadyCheck;
    condition.auth = undefined;
    condition.select = 0;
    options.enableReadyCheck = true;
  }

  /** Calls `done` when commands may follow, or `fail`. After `abort` it calls neither. */
  async run(done: Callback<Record<string, string>>, fail: (error: Error) => void): Promise<void> {
    const { options, stream, condition, prevCondition } = this.#client;
    const outbox = this.#outbox;
    const { database } = outbox;
    const { signal } = this.#abort;
    options.enableReadyCheck = this.#checksReady;
    condition.select = database;
    if (prevCondition) prevCondition.select = database;
    if (!stream.writable) return;
    this.#listen();

    try {
      const auth = (options as CredentialsOptions).credentials
        ? await this.#askLogin()
        : this.#auth;
      const info = await handshake({
        ask: (name, args) => this.#ask(name, args),
        auth,
        database,
        checksReady: this.#checksReady,
        maxLoadingRetryTime: options.maxLoadingRetryTime,
        signal,
      });
      if (signal.aborted || !stream.writable) return;
      // `done` issues the connection's own set-up, such as READONLY and the old subscriptions.
      const waiting = outbox.takeAll();
      const subscriptions = this.#client.prevCondition;
      done(null, info);
      const setUp = outbox.takeAll();
      for (const command of setUp) this.#watchSetUp(command, subscriptions, fail);
      outbox.putFirst(setUp.concat(waiting));
    } catch (error) {
      if (!signal.aborted) fail(error as Error);
    }
  }

  abort(): void {
    this.#abort.abort();
  }

  /** iovalkey forgets the old subscriptions as it asks for them, so a failure would leave it deaf. */
  #watchSetUp(
    { name, promise }: Sendable,
    subscriptions: RedisInternals["prevCondition"],
    fail: (error: Error) => void,
  ): void {
    const client = this.#client;
    promise.catch((error) => {
      if (!name.endsWith("subscribe")) return;
      if (error instanceof ReplyError) return void client.silentEmit("error", error);
      client.prevCondition = subscriptions;
      if (client.status === "ready") fail(error);
    });
  }

  async #askLogin(): Promise<string[]> {
    this.awaitsCredentials = true;
    const login = await askCredentials(this.#client.options, this.#abort.signal)
      .finally(() => this.awaitsCredentials = false);
    this.#abort.signal.throwIfAborted();
    this.expiresAt = login.expiresAt;
    return login.auth;
  }

  #ask(name: string, args: (string | number)[]): Promise<string> {
    const command = new Command(name, args, { replyEncoding: "utf8" });
    this.#silence.start();
    this.#connection.write(command);
    RESOLVED.then(() => this.#connection.flush());
    const { commandTimeout } = this.#client.options;
    // A store's timeout takes the place of `commandTimeout` here too.
    if (typeof commandTimeout !== "number" || this.#outbox.longestTimeoutMs) return command.promise;
    const timer = startTimer(() => command.reject(new Error("Command timed out")), commandTimeout);
    return command.promise.finally(() => stopTimer(timer));
  }

  #listen(): void {
    readReplies(this.#client, () => {
      this.isAnswered = this.#silence.heard = true;
      this.#outbox.onReplies();
    });
    this.#client.stream.on("drain", this.#outbox.flush);
  }
}
