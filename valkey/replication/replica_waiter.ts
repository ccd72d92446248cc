import type { Redis } from "iovalkey";
import { kindOf } from "../../core/failure.ts";
import { text } from "../../redis/bytes.ts";
import type { RawCommand, Waited } from "../../redis/store.ts";
import type { StoreSender } from "../iovalkey/commands/store_command.ts";

/** After this long the caller looks at what has become of the replicas. */
const WAIT_MS = "100";

interface Request {
  write: RawCommand;
  replicas: number;
  send: StoreSender;
  resolve(waited: Waited): void;
  reject(error: unknown): void;
}

/**
 * Sends WAIT on a connection of its own, because it blocks the one that it is on. WAIT covers only
 * the writes of its connection, so each caller's write goes first. One WAIT is under way at a time,
 * and the next serves all the databases that have asked meanwhile.
 */
export class ReplicaWaiter {
  readonly #client: Redis;
  readonly #connection: () => Redis;
  readonly #disconnect: () => void;
  #requests: Request[] = [];
  #isBusy = false;
  #hasWait = true;
  #hasInfo = true;

  constructor(client: Redis, connection: () => Redis, disconnect: () => void) {
    this.#client = client;
    this.#connection = connection;
    this.#disconnect = disconnect;
  }

  wait(write: RawCommand, replicas: number, send: StoreSender): Promise<Waited> {
    return new Promise((resolve, reject) => {
      this.#requests.push({ write, replicas, send, resolve, reject });
      if (!this.#isBusy) this.#serve();
    });
  }

  async #serve(): Promise<void> {
    this.#isBusy = true;
    // The other databases of this tick join in.
    await undefined;
    while (this.#requests.length > 0) {
      const requests = this.#requests.splice(0);
      await this.#ask(requests).catch((error) => {
        this.#disconnect();
        for (const { reject } of requests) reject(error);
      });
    }
    this.#isBusy = false;
  }

  async #ask(requests: Request[]): Promise<void> {
    const connection = this.#connection();
    const { send } = requests[0];
    const replicas = requests.reduce((most, { replicas }) => Math.max(most, replicas), 0);
    const [replies, acknowledged, info] = await Promise.all([
      Promise.allSettled(requests.map(({ write, send }) => send(write, connection))),
      !this.#hasWait ? undefined : send(["WAIT", String(replicas), WAIT_MS], connection)
        .then(Number, (error) => this.#explain(error, send)),
      !this.#hasInfo ? "" : send(["INFO", "replication"], connection).then(text, (error) => {
        if (kindOf(error) !== "unsupported") throw error;
        this.#hasInfo = false;
        return "";
      }),
    ]);
    replies.forEach((reply, index) => {
      if (reply.status === "rejected") requests[index].reject(reply.reason);
      else requests[index].resolve({ reply: reply.value, acknowledged, info });
    });
  }

  /** A refusal speaks for the server only if the client's own connection gets it too. */
  async #explain(cause: Error, send: StoreSender): Promise<undefined> {
    if (kindOf(cause) !== "unsupported") throw cause;
    try {
      // A wait for no replicas does not block.
      await send(["WAIT", "0", "1"], this.#client);
    } catch (error) {
      if (kindOf(error) !== "unsupported") throw error;
      this.#hasWait = false;
      return;
    }
    this.#hasInfo = true;
    throw new Error(
      "a second connection may not send WAIT. Give the login in the client's URL or options, " +
        "and not with auth()",
      { cause },
    );
  }
}
