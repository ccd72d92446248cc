import type { Buffer } from "node:buffer";
import { Command, type Redis, ReplyError } from "iovalkey";
import { backoff } from "../../../core/retry.ts";
import { pause } from "../../../core/timers.ts";
import { slotOf } from "../../../redis/slot.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { type Supervisor, supervisorOf } from "../../connection/supervisor.ts";
import { ConnectionError, NodeLostError } from "../../errors.ts";
import type { ClusterInternals } from "../internals.ts";
import type { ServerSupervisor } from "../server/server_supervisor.ts";
import { openShardConnection } from "./shard_connection.ts";

const PASSING_REPLY = /^(MOVED|CLUSTERDOWN|TRYAGAIN|LOADING)/;

interface Channel {
  name: string | Buffer;
  /** The connection on which it is subscribed, or being subscribed. */
  connection?: Redis;
  /** The last change in its line. Changes to one channel take turns. */
  turn: Promise<void>;
}

interface Owner extends Supervisor {
  readonly maxRetries: number;
  masterAt(address: string): Redis;
  noteRefusal(error: ConnectionError): void;
}

/**
 * A cluster's SSUBSCRIBE and SUNSUBSCRIBE. iovalkey subscribes on one node, but a shard channel
 * lives with its slot. This keeps each one on its master, through reconnects, failovers and moves.
 */
export class ShardSubscriptions {
  /** Calls that are not answered yet. */
  pending = 0;
  readonly #cluster: ClusterInternals;
  readonly #owner: Owner;
  readonly #wanted = new Set<string>();
  readonly #channels = new Map<string, Channel>();
  /** By address. */
  readonly #connections = new Map<string, Redis>();
  #stop = new AbortController();

  constructor(cluster: ClusterInternals, owner: Owner) {
    this.#cluster = cluster;
    this.#owner = owner;
    cluster.on("ready", () => this.#channels.forEach((channel) => this.#restore(channel)));
    cluster.on("end", () => this.stop());
  }

  /** Carries out `command`, and resolves it with the number of shard channels. */
  send(command: Sendable): void {
    const subscribes = command.name === "ssubscribe";
    const given = command.args as Channel["name"][];
    const names = given.length ? given : [...this.#channels.values()].map(({ name }) => name);
    const changes = names.map((name) => {
      const id = String(name);
      const channel = this.#channels.get(id) ?? { name, turn: Promise.resolve() };
      const isNew = !this.#wanted.has(id);
      this.#channels.set(id, channel);
      if (subscribes) this.#wanted.add(id);
      else this.#wanted.delete(id);
      return this.#inTurn(channel, () =>
        this.#reconcile(channel, "call").catch((error) => {
          if (isNew) this.#wanted.delete(id);
          throw error;
        }));
    });
    const { size } = this.#wanted;
    this.pending++;
    Promise.all(changes).finally(() => this.pending--)
      .then(() => command.resolve(size), (error) => command.reject(error));
  }

  /** Closes the connections. The channels are subscribed again if the cluster connects again. */
  stop(): void {
    this.#stop.abort();
    this.#stop = new AbortController();
    for (const connection of this.#connections.values()) connection.disconnect();
  }

  #inTurn(channel: Channel, change: () => Promise<void>): Promise<void> {
    const id = String(channel.name);
    const changed = channel.turn.then(change);
    const turn: Promise<void> = channel.turn = changed.catch(() => {}).then(() => {
      if (channel.turn === turn && !this.#wanted.has(id)) this.#channels.delete(id);
    });
    return changed;
  }

  #restore(channel: Channel): void {
    this.#inTurn(channel, () => this.#reconcile(channel, "restore")).catch((error) => {
      this.#cluster.emit("error", error);
    });
  }

  /** Makes the server agree with `#wanted`. A restore goes on trying while the cluster is up. */
  async #reconcile(channel: Channel, purpose: "call" | "restore"): Promise<void> {
    const cluster = this.#cluster;
    const id = String(channel.name);
    const { signal } = this.#stop;
    let movedTo: string | undefined;
    for (let attempt = 1; this.#wanted.has(id) && !channel.connection; attempt++) {
      if (cluster.status !== "ready" && purpose === "restore") return;
      // Like any command, this waits for the cluster or says why it cannot.
      while (cluster.status !== "ready") await cluster.sendCommand(new Command("ping"));
      try {
        await this.#subscribe(channel, movedTo);
      } catch (error) {
        if (this.#owner.closed) continue;
        const { message } = error as Error;
        const passes = PASSING_REPLY.test(message) ||
          error instanceof (purpose === "restore" ? ConnectionError : NodeLostError);
        if (!passes || (purpose === "call" && attempt > this.#owner.maxRetries + 1)) throw error;
        movedTo = /^MOVED \d+ (\S+)/.exec(message)?.[1];
        if (!movedTo || attempt > 1) {
          await pause(backoff(attempt), signal);
        }
        if (cluster.status !== "ready") continue;
        if (movedTo) cluster.refreshSlotsCache();
        else await new Promise((done) => cluster.refreshSlotsCache(done));
      }
    }
    if (!this.#wanted.has(id)) await this.#unsubscribe(channel);
  }

  async #subscribe(channel: Channel, movedTo?: string): Promise<void> {
    const address = movedTo ?? this.#cluster.slots[slotOf(channel.name)]?.[0];
    if (!address) throw new NodeLostError("No node serves the slot of this shard channel.");
    const connection = channel.connection = this.#connectionTo(this.#owner.masterAt(address));
    try {
      await connection.sendCommand(new Command("ssubscribe", [channel.name]));
    } catch (error) {
      channel.connection = undefined;
      // After a timeout, the subscription may yet come about.
      if (!(error instanceof ReplyError)) connection.disconnect();
      throw error;
    }
  }

  async #unsubscribe(channel: Channel): Promise<void> {
    const { connection, name } = channel;
    channel.connection = undefined;
    try {
      await connection?.sendCommand(new Command("sunsubscribe", [name]));
    } catch {
      // That ends the subscription too, and the connection's other channels are restored.
      connection?.disconnect();
    }
  }

  #connectionTo(master: Redis): Redis {
    const { address } = supervisorOf(master);
    const open = this.#connections.get(address);
    if (open) return open;
    const lose = (channel?: Channel) => {
      if (channel?.connection !== connection) return;
      channel.connection = undefined;
      this.#restore(channel);
    };
    const connection: Redis = openShardConnection(
      master,
      this.#cluster,
      (id) => lose(this.#channels.get(id)),
    );
    supervisorOf<ServerSupervisor>(connection).onRefused = this.#owner.noteRefusal;
    connection.once("end", () => {
      this.#connections.delete(address);
      this.#channels.forEach(lose);
    });
    this.#connections.set(address, this.#owner.dependents.add(connection));
    return connection;
  }
}
