import type { Cluster, Redis } from "iovalkey";
import { kindOf } from "../../core/failure.ts";
import { text } from "../../redis/bytes.ts";
import type { Confirm, Primary } from "../../redis/replication.ts";
import type { RawCommand } from "../../redis/store.ts";
import { type AnyClient, supervisorOf } from "../connection/supervisor.ts";
import type { ClusterSupervisor } from "../iovalkey/cluster/cluster_supervisor.ts";
import type { StoreSender } from "../iovalkey/commands/store_command.ts";
import { type Acknowledged, ReplicaWaiter } from "./replica_waiter.ts";
import { parseReplicationInfo } from "./replication_info.ts";
import { Topology } from "./topology.ts";

/** What the databases of a client share for one server. */
interface Server {
  topology: Topology;
  waiter: ReplicaWaiter;
}

const servers = new WeakMap<Redis, Server>();

/** Gives a function that finds the primary of a slot: the same one until the connection changes. */
export function primaryFinder(
  client: AnyClient,
  send: StoreSender,
  slot: number,
): () => Primary | undefined {
  let last: ConnectedPrimary | undefined;
  return () => {
    const node = client.isCluster ? nodeOf(client as Cluster, slot) : client as Redis;
    if (!node) return undefined;
    if (!last?.isOn(node)) last = new ConnectedPrimary(node, send);
    return last;
  };
}

function nodeOf(cluster: Cluster, slot: number): Redis | undefined {
  const address = cluster.status === "ready" && cluster.slots[slot]?.[0];
  return address ? supervisorOf<ClusterSupervisor>(cluster).masterAt(address) : undefined;
}

class ConnectedPrimary implements Primary {
  readonly #client: Redis;
  readonly #send: StoreSender;
  readonly #epoch: number;
  readonly #server: Server;
  #info?: Promise<string>;

  constructor(client: Redis, send: StoreSender) {
    this.#client = client;
    this.#send = send;
    this.#epoch = supervisorOf(client).epoch;
    if (!servers.has(client)) {
      servers.set(client, { topology: new Topology(client), waiter: new ReplicaWaiter(client) });
    }
    this.#server = servers.get(client)!;
  }

  isOn(client: Redis): boolean {
    return client === this.#client && supervisorOf(client).epoch === this.#epoch;
  }

  hasReplicas(): Promise<boolean> {
    return this.#server.topology.hasReplicas();
  }

  noteInfo(info: string): void {
    this.#server.topology.note(parseReplicationInfo(info));
  }

  expect(proof: RawCommand): Confirm {
    const { topology, waiter } = this.#server;
    const expected = waiter.isSupported ? topology.lastRequired : 0;
    const early = expected > 0 ? waiter.wait(proof, this.#send, expected) : undefined;
    return (info, deadline) => this.#confirm(proof, info, deadline, early);
  }

  async #confirm(
    proof: RawCommand,
    info: string,
    deadline: number,
    early?: Promise<Acknowledged>,
  ): Promise<void> {
    const { topology, waiter } = this.#server;
    for (let isLate = false; waiter.isSupported; isLate = true) {
      if (isLate) info &&= await this.#askInfo();
      const required = await topology.required(parseReplicationInfo(info), isLate);
      if (!this.isOn(this.#client)) throw new Error("the connection to the primary was lost");
      if (required === 0) return;
      let acknowledged = isLate ? undefined : await early;
      // A proof that was sent along with the write may have overtaken it.
      if (typeof acknowledged !== "number") {
        acknowledged = await waiter.wait(proof, this.#send, required);
      }
      if (typeof acknowledged !== "number") {
        waiter.disconnect();
        if (waiter.isSupported) throw acknowledged;
      } else if (acknowledged >= required) return;
      else if (Date.now() >= deadline) {
        throw new Error(`${acknowledged} of the ${required} replicas that may be promoted have it`);
      }
    }
  }

  #askInfo(): Promise<string> {
    return this.#info ??= this.#send(["INFO", "replication"], this.#client)
      .then(text, (error) => kindOf(error) === "unsupported" ? "" : Promise.reject(error))
      .finally(() => this.#info = undefined);
  }
}
