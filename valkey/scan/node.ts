import type { Buffer } from "node:buffer";
import { isIP } from "node:net";
import type { Cluster } from "iovalkey";
import type { RawArgument } from "../../redis/store.ts";
import { type AnyClient, supervisorOf } from "../connection/supervisor.ts";
import { ConnectionError } from "../errors.ts";
import type { ClusterSupervisor } from "../iovalkey/cluster/cluster_supervisor.ts";
import type { StoreSender } from "../iovalkey/commands/store_command.ts";

/** What all the requests of one scan share. */
export interface ScanContext {
  send: StoreSender;
  signal: AbortSignal;
  /** How long a cluster may take to settle. */
  settleTimeoutMs: number;
}

/** Where a node is, as CLUSTER NODES says. */
export interface NodeAddress {
  ip: string;
  port: number;
  hostname?: string;
}

type SlotRange = [first: number, last: number, master: [host: Uint8Array | null]];

/** One server, as a scan talks to it. */
export class Node {
  readonly #client: AnyClient;
  readonly #context: ScanContext;

  constructor(client: AnyClient, context: ScanContext) {
    this.#client = client;
    this.#context = context;
  }

  get address(): string {
    return supervisorOf(this.#client).address;
  }

  /** While this stays the same, so does the process at the other end. */
  get connection(): number {
    return supervisorOf(this.#client).epoch;
  }

  /** Commands asked in one tick travel together, in order. */
  ask<Reply = unknown>(name: string, ...args: (RawArgument | number)[]): Promise<Reply> {
    const { send, signal } = this.#context;
    if (signal.aborted) return Promise.reject(signal.reason);
    const words = args.map((arg) => typeof arg === "number" ? String(arg) : arg);
    return send([name, ...words], this.#client) as Promise<Reply>;
  }
}

/** The servers of a cluster. A server is the same `Node` until its connection ends. */
export class ClusterNodes {
  readonly context: ScanContext;
  /** Sends a command to wherever its key is. */
  readonly routed: Node;
  readonly #cluster: Cluster;
  readonly #nodes = new WeakMap<AnyClient, Node>();

  constructor(cluster: Cluster, context: ScanContext) {
    this.context = context;
    this.routed = new Node(cluster, context);
    this.#cluster = cluster;
  }

  /** The masters that the client knows of. */
  async masters({ refresh }: { refresh: boolean }): Promise<Node[]> {
    const cluster = this.#cluster;
    if (refresh && cluster.status === "ready") {
      await new Promise((done) => cluster.refreshSlotsCache(done));
    }
    // Until it is ready, a cluster lists its startup nodes.
    while (cluster.status !== "ready") await this.routed.ask("ping");
    return cluster.nodes("master").map((client) => this.#nodeOf(client));
  }

  /** A master that may have no slot yet, by the kind of name that `peer` gives to clients. */
  async at({ ip, port, hostname }: NodeAddress, peer: Node): Promise<Node> {
    const [range] = hostname ? await peer.ask<SlotRange[]>("cluster", "slots") : [];
    const sample = String(range?.[2][0] ?? "");
    const host = sample === "" || isIP(sample) ? ip : hostname;
    return this.#nodeOf(supervisorOf<ClusterSupervisor>(this.#cluster).masterAt(`${host}:${port}`));
  }

  #nodeOf(client: AnyClient): Node {
    if (!this.#nodes.has(client)) this.#nodes.set(client, new Node(client, this.context));
    return this.#nodes.get(client)!;
  }
}

const MOST_RESTARTS = 3;

/** What a scan selects, and how many keys the server looks at for each page. */
export interface ScanFilter {
  glob: string;
  type?: string;
  count: number;
}

/** The pages of one server's SCAN. */
export async function* scanNode(
  node: Node,
  { glob, type, count }: ScanFilter,
): AsyncGenerator<Buffer[], void> {
  const options = ["MATCH", glob, "COUNT", count, ...type === undefined ? [] : ["TYPE", type]];
  let cursor = "0";
  let cursorConnection = 0;
  for (let restarts = 0;;) {
    const [next, keys] = await node.ask<[Buffer, Buffer[]]>("scan", cursor, ...options);
    // After a restart or a failover, the old cursor would skip keys without a sign.
    if (cursor !== "0" && cursorConnection !== node.connection) {
      if (++restarts > MOST_RESTARTS) {
        throw new ConnectionError(`Cannot scan: ${node.address} keeps dropping the connection.`);
      }
      cursor = "0";
      continue;
    }
    [cursor, cursorConnection] = [next.toString(), node.connection];
    yield keys;
    if (cursor === "0") return;
  }
}
