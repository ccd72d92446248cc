import type { Socket } from "node:net";
import { Redis, type RedisOptions } from "iovalkey";
import type { Sendable } from "../../commands/sendable.ts";
import type { Connection } from "../../connection/connection.ts";
import { WriteJoiner } from "../../connection/write_joiner.ts";
import type { PipelineStream, RedisInternals } from "../internals.ts";

const sendCommand = Redis.prototype.sendCommand as unknown as RedisInternals["sendCommand"];

/** iovalkey's client as a {@linkcode Connection}. */
export class IovalkeyConnection implements Connection {
  readonly #client: RedisInternals;
  readonly #joiner = new WriteJoiner((data) => this.socket.write(data));
  /** iovalkey hands over a command's bytes, in place of writing them, only to a pipeline. */
  readonly #pipeline: PipelineStream;

  constructor(client: RedisInternals) {
    this.#client = client;
    this.#pipeline = {
      isPipeline: true,
      destination: { redis: client },
      write: (data) => this.#joiner.write(data),
    };
  }

  get options(): RedisOptions {
    return this.#client.options;
  }

  get socket(): Socket {
    return this.#client.stream;
  }

  get isWritable(): boolean {
    return this.#client.status === "ready" && this.#client.stream.writable;
  }

  get isSubscriber(): boolean {
    return Boolean(this.#client.condition.subscriber);
  }

  get oldestInFlight(): Sendable | undefined {
    return this.#client.commandQueue.peekFront()?.command;
  }

  write(command: Sendable): boolean {
    const { commandQueue } = this.#client;
    const inFlight = commandQueue.length;
    sendCommand.call(this.#client, command, this.#pipeline);
    return commandQueue.length > inFlight;
  }

  flush(): void {
    this.#joiner.flush();
  }

  noteDatabase(database: number): void {
    this.#client.condition.select = database;
  }
}
