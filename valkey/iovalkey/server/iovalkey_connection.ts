import type { Buffer } from "node:buffer";
import type { Socket } from "node:net";
import { Command, type RedisOptions } from "iovalkey";
import type { Sendable } from "../../commands/sendable.ts";
import { CommandWriter } from "../../connection/command_writer.ts";
import type { Connection } from "../../connection/connection.ts";
import { loginExchange } from "../../connection/login_exchange.ts";
import type { RedisInternals } from "../internals.ts";

/** Commands stay unserialised while the socket holds this much, which bounds a burst. */
const SOCKET_BACKLOG = 1024 * 1024;

/** iovalkey's client as a {@linkcode Connection}. */
export class IovalkeyConnection implements Connection {
  hasRoom = true;
  readonly #client: RedisInternals;
  readonly #writer = new CommandWriter((data) => {
    this.socket.write(data);
    this.checkRoom();
  });

  constructor(client: RedisInternals) {
    this.#client = client;
  }

  get options(): RedisOptions {
    return this.#client.options;
  }

  get socket(): Socket {
    return this.#client.stream;
  }

  get isWritable(): boolean {
    const { status, stream } = this.#client;
    return (status === "ready" || status === "monitoring") && stream.writable;
  }

  get isSubscriber(): boolean {
    return Boolean(this.#client.condition.subscriber);
  }

  get oldestInFlight(): Sendable | undefined {
    return this.#client.commandQueue.peekFront()?.command;
  }

  checkRoom(): void {
    const { writable, writableLength } = this.socket;
    this.hasRoom = writable && writableLength < SOCKET_BACKLOG;
  }

  /** Does what iovalkey's `sendCommand` does on an open connection. */
  write(command: Sendable, args = command.args): boolean {
    const client = this.#client;
    const { name } = command;
    if (client.condition.subscriber && !Command.checkFlag("VALID_IN_SUBSCRIBER_MODE", name)) {
      const message = "Connection in subscriber mode, only subscriber commands may be used";
      command.reject(new Error(message));
      return false;
    }
    // A defined script, for one, decides only now whether to send its source.
    if (command.takes || args !== command.args) this.#writer.write(name, args as Buffer[]);
    else this.#writer.writeEncoded(command.toWritable!(client.stream));
    client.commandQueue.push({ command });

    if (name === "quit") client.manuallyClosing = true;
    else if (name === "select") {
      const database = Number(args[0]);
      if (Number.isInteger(database) && database !== client.condition.select) {
        this.noteDatabase(database);
        client.emit("select", database);
      }
    }
    return true;
  }

  writeLogin(auth: string[], settle: (refusal?: Error) => void): void {
    const client = this.#client;
    const { subscriber } = client.condition;
    const channels = subscriber && {
      subscribe: subscriber.channels("subscribe"),
      psubscribe: subscriber.channels("psubscribe"),
      ssubscribe: subscriber.channels("ssubscribe"),
    };
    const mode = channels || (client.options.monitor ? "monitor" : "plain");
    const onBroken = (error: Error) => client.recoverFromFatalError(error, error);
    const { command, lines } = loginExchange(auth, mode, settle, onBroken);
    for (const [name, args] of lines) this.#writer.write(name, args);
    client.commandQueue.push({ command });
  }

  flush(): void {
    this.#writer.flush();
  }

  noteDatabase(database: number): void {
    this.#client.condition.select = database;
  }
}
