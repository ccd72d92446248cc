import { isIP } from "node:net";
import type { Redis } from "iovalkey";
import { kindOf } from "../../core/failure.ts";
import type { RawCommand } from "../../redis/store.ts";
import { supervisorOf } from "../connection/supervisor.ts";
import type { StoreSender } from "../iovalkey/commands/store_command.ts";
import { namedServerOf } from "../iovalkey/server/ask_sentinels.ts";

/** After this long the caller looks at what has become of the replicas. */
const WAIT_MS = "200";

/** How many replicas have a write, or why that is not known. */
export type Acknowledged = number | Error;

interface Request {
  proof: RawCommand;
  send: StoreSender;
  required: number;
  resolve(acknowledged: Acknowledged): void;
}

/**
 * Sends WAIT on a connection of its own, because it blocks the one that it is on. WAIT covers only
 * the writes of its connection, so a proof goes first: it finds the real write, and writes after
 * it. One WAIT is under way at a time, and the next serves all who have asked meanwhile.
 */
export class ReplicaWaiter {
  /** False once the server has said that it has no WAIT, or does not allow it. */
  isSupported = true;
  readonly #client: Redis;
  #connection?: Redis;
  #requests: Request[] = [];
  #isBusy = false;

  constructor(client: Redis) {
    this.#client = client;
  }

  /** It never rejects. */
  wait(proof: RawCommand, send: StoreSender, required: number): Promise<Acknowledged> {
    return new Promise((resolve) => {
      this.#requests.push({ proof, send, required, resolve });
      if (!this.#isBusy) this.#serve();
    });
  }

  /** Drops the connection, which may lead to another server than the client's does. */
  readonly disconnect = (): void => {
    const connection = this.#connection;
    if (!connection) return;
    this.#connection = undefined;
    this.#client.off("close", this.disconnect);
    const wasReady = connection.status === "ready";
    connection.disconnect();
    // A frozen server would never close its side of the connection.
    if (wasReady) connection.stream.destroy();
  };

  async #serve(): Promise<void> {
    this.#isBusy = true;
    // The other writes of this tick join in.
    await undefined;
    while (this.#requests.length > 0) {
      const requests = this.#requests;
      this.#requests = [];
      const answers = await this.#ask(requests).catch((error: Error) => {
        this.disconnect();
        return requests.map(() => error);
      });
      requests.forEach(({ resolve }, index) => resolve(answers[index]));
    }
    this.#isBusy = false;
  }

  async #ask(requests: Request[]): Promise<Acknowledged[]> {
    const connection = this.#connection ?? this.#connect();
    const proofs = requests.map(({ proof, send }) =>
      send(proof, connection).then((found) => Number(found) === 1 || LACKS_WRITE, (error) => error)
    );
    const required = requests.reduce((most, { required }) => Math.max(most, required), 0);
    const { send } = requests.at(-1)!;
    const count = await send(["WAIT", String(required), WAIT_MS], connection)
      .catch((error) => this.#explain(error, send));
    return (await Promise.all(proofs)).map((found) => found === true ? Number(count) : found);
  }

  /** A refusal speaks for the server only if the client's own connection gets it too. */
  async #explain(cause: Error, send: StoreSender): Promise<never> {
    if (kindOf(cause) !== "unsupported") throw cause;
    // A wait for no replicas does not block.
    await send(["WAIT", "0", "1"], this.#client).catch((error) => {
      if (kindOf(error) === "unsupported") this.isSupported = false;
      throw error;
    });
    throw new Error(
      "a second connection may not send WAIT. Give the login in the client's URL or options, " +
        "and not with auth()",
      { cause },
    );
  }

  #connect(): Redis {
    const client = this.#client;
    if (client.status !== "ready") throw supervisorOf(client).failure;
    const { sentinels, tls, enableTLSForSentinelMode } = client.options;
    const connection = client.duplicate({
      ...sentinels && {
        ...namedServerOf(client),
        sentinels: undefined,
        // iovalkey changes this option as it reconnects, and uses it only to reach the sentinels.
        family: isIP(client.stream.remoteAddress ?? ""),
        tls: enableTLSForSentinelMode ? tls : undefined,
      },
      lazyConnect: true,
      enableOfflineQueue: true,
      enableReadyCheck: false,
      commandTimeout: undefined,
      // On a second connection, WAIT would vouch for a proof that was written on the first.
      retryStrategy: () => null,
      reconnectOnError: null,
    });
    client.on("close", this.disconnect);
    connection.once("close", () => this.#connection === connection && this.disconnect());
    return this.#connection = supervisorOf(client).dependents.add(connection);
  }
}

const LACKS_WRITE = new Error("the server that was asked does not have it");
