import type { Cluster, Redis } from "iovalkey";
import { waitAtMost } from "../../core/timers.ts";
import { text } from "../../redis/bytes.ts";
import { infoField, type KnownServers, splitName, type Survey } from "../../redis/replication.ts";
import type { Primary, RawCommand, RawReply, Waited } from "../../redis/store.ts";
import { type AnyClient, close, supervisorOf } from "../connection/supervisor.ts";
import type { ClusterSupervisor } from "../iovalkey/cluster/cluster_supervisor.ts";
import type { StoreSender } from "../iovalkey/commands/store_command.ts";
import { type Endpoint, sentinelConnectorOf } from "../iovalkey/server/sentinel_connector.ts";
import { clusterSurvey } from "./cluster_survey.ts";
import { ReplicaWaiter } from "./replica_waiter.ts";
import { NAMELESS, sentinelSurvey } from "./sentinel_survey.ts";
import { connectLike, SideConnections } from "./side_connections.ts";
import { askCluster, sentinelAsker } from "./voters.ts";

const INFO_PATIENCE_MS = 250;
const SECOND = "second";

/** Gives a function that finds the primary of a slot: the same one until the connection changes. */
export function primaryFinder(
  client: AnyClient,
  send: StoreSender,
  slot: number,
): () => Primary | undefined {
  const cluster = client.isCluster ? client as Cluster : undefined;
  let last: ConnectedPrimary | undefined;
  return () => {
    const node = cluster ? nodeOf(cluster, slot) : client as Redis;
    if (!node) return undefined;
    if (!servers.has(node)) servers.set(node, new Server(node, cluster));
    if (!last?.isOn(node)) last = new ConnectedPrimary(servers.get(node)!, send, slot);
    return last;
  };
}

function nodeOf(cluster: Cluster, slot: number): Redis | undefined {
  const address = cluster.status === "ready" && cluster.slots[slot]?.[0];
  return address ? supervisorOf<ClusterSupervisor>(cluster).masterAt(address) : undefined;
}

const servers = new WeakMap<Redis, Server>();

/** What the databases of a client share for one server. */
class Server {
  readonly client: Redis;
  readonly cluster?: Cluster;
  readonly connections: SideConnections;
  readonly waiter: ReplicaWaiter;
  readonly askSentinels?: ReturnType<typeof sentinelAsker>;
  readonly askCluster = shared(() => askCluster(this.client, this.askOther));

  constructor(client: Redis, cluster?: Cluster) {
    this.client = client;
    this.cluster = cluster;
    const connections = this.connections = new SideConnections(client);
    const { sentinels } = client.options;
    const connect = () =>
      connectLike(client, sentinels ? sentinelConnectorOf(client).named! : undefined);
    this.waiter = new ReplicaWaiter(
      client,
      () => connections.get(SECOND, connect),
      () => connections.close(SECOND),
    );
    if (sentinels) this.askSentinels = shared(sentinelAsker(client, connections));
  }

  /** Sends a command to another server, at the address that the voters give for it. */
  readonly askOther = (announced: Endpoint, ...command: [string, ...string[]]) => {
    const key = `${announced.host}:${announced.port}`;
    const connect = () => {
      const natMap = this.cluster?.options.natMap;
      const { host, port } = this.cluster
        ? (typeof natMap === "function" ? natMap(key) : natMap?.[key]) ?? announced
        : sentinelConnectorOf(this.client).sentinelNatResolve(announced);
      return connectLike(this.client, { host, port });
    };
    return this.connections.use(key, connect, (other) => other.call(...command));
  };
}

class ConnectedPrimary implements Primary {
  hasVoters: boolean;
  readonly #server: Server;
  readonly #send: StoreSender;
  readonly #slot: number;
  readonly #epoch: number;

  constructor(server: Server, send: StoreSender, slot: number) {
    this.hasVoters = Boolean(server.cluster ?? server.askSentinels);
    this.#server = server;
    this.#send = send;
    this.#slot = slot;
    this.#epoch = supervisorOf(server.client).epoch;
  }

  get isReady(): boolean {
    return this.#server.client.status === "ready";
  }

  isOn(client: Redis): boolean {
    return client === this.#server.client && supervisorOf(client).epoch === this.#epoch;
  }

  send(command: RawCommand): Promise<RawReply> {
    return this.#send(command, this.#server.client);
  }

  wait(write: RawCommand, replicas: number): Promise<Waited> {
    return this.#server.waiter.wait(write, replicas, this.#send);
  }

  closeSecondConnection(): void {
    this.#server.connections.close(SECOND);
  }

  async survey(known: KnownServers): Promise<Survey | undefined> {
    const { client, cluster, askSentinels, askCluster } = this.#server;
    let survey: Survey | undefined;
    if (askSentinels) {
      const answers = await askSentinels();
      survey = answers && sentinelSurvey(answers, known);
    } else {
      const lists = await askCluster();
      survey = lists && clusterSurvey(this.#slot, lists[0], lists.slice(1), known);
      if (survey?.views.length === 0) cluster!.refreshSlotsCache();
    }
    // The voters were asked about the server that the client is connected to now.
    if (!this.isOn(client)) throw new Error("the connection to the primary was lost");
    this.hasVoters &&= survey !== undefined;
    return survey;
  }

  async infoOf(name: string): Promise<string> {
    if (!this.hasVoters || name.startsWith(NAMELESS)) return "";
    const sections = ["server", "persistence", "replication", "keyspace"];
    const info = this.#server.askOther(splitName(name), "info", ...sections).catch(() => "");
    return String(await waitAtMost(INFO_PATIENCE_MS, info) ?? "");
  }

  async leaveIfMoved(info: RawCommand): Promise<boolean> {
    const { client } = this.#server;
    const fresh = connectLike(client);
    const [ours, found] = await Promise.all([
      this.send(info).then(text),
      this.#send(info, fresh).then(text, () => ""),
    ]).finally(() => close(fresh));
    const hasMoved = infoField(found, "role") === "master" &&
      infoField(found, "master_replid") !== infoField(ours, "master_replid");
    if (hasMoved && this.isOn(client)) client.disconnect(true);
    return hasMoved;
  }
}

/** Lets callers share runs of `ask`. Each gets the result of a run that began after it called. */
function shared<Answer>(ask: () => Promise<Answer>): () => Promise<Answer> {
  let running: Promise<unknown> = Promise.resolve();
  let next: Promise<Answer> | undefined;
  return () =>
    next ??= running.then(() => {
      running = next!.catch(() => {});
      next = undefined;
      return ask();
    });
}
