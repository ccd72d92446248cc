// Primaries with replicas, by themselves, under sentinels and in a cluster, and what can befall them.
import {
  type StartOptions,
  startValkeyServer,
  type ValkeyServer,
} from "../../fixtures/valkey/server.ts";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Valkey } from "../../valkey/mod.ts";
import { pass, startFaultProxy, type Tap } from "./fault_proxy.ts";
import type { Network } from "./network.ts";
import { IMPATIENT, until } from "./valkey.ts";

/** How long the sentinels and the cluster give a server to answer. */
export const DOWN_AFTER_MS = 1000;
/** A log that a restart keeps. */
const CONFIG = ["appendonly yes", "appendfsync no", "repl-ping-replica-period 1"];
/** As a server is installed: it syncs its log each second, and delays a full sync by five. */
export const DEFAULTS = ["appendonly yes", "repl-diskless-sync-delay 5"];

/** One server and a client of it. */
export class Member implements AsyncDisposable {
  readonly server: ValkeyServer;
  readonly admin: Valkey;
  /** Where the others reach it. */
  readonly port: number;
  #frozenPid?: number;

  constructor(server: ValkeyServer, port = server.port) {
    this.server = server;
    this.port = port;
    this.admin = new Valkey(server.url, { lazyConnect: true, ...IMPATIENT });
  }

  /** "" while it is down. */
  info(): Promise<string> {
    return this.admin.info().catch(() => "");
  }

  async isPrimary(): Promise<boolean> {
    return (await this.info()).includes("role:master");
  }

  async freeze(): Promise<void> {
    this.#frozenPid = Number(/process_id:(\d+)/.exec(await this.info())![1]);
    Deno.kill(this.#frozenPid, "SIGSTOP");
  }

  thaw(): void {
    if (this.#frozenPid) Deno.kill(this.#frozenPid, "SIGCONT");
    this.#frozenPid = undefined;
  }

  /** A replica stays up for everyone else, but cannot reach its primary until `mendLink`. */
  async cutLink(): Promise<void> {
    await this.admin.config("SET", "masterauth", "not the password");
    await this.admin.call("client", "kill", "type", "master");
  }

  async mendLink(): Promise<void> {
    await this.admin.config("SET", "masterauth", "");
    // A sentinel may have saved the wrong one.
    await this.admin.config("REWRITE");
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.thaw();
    await this.admin[Symbol.asyncDispose]();
  }
}

export interface Roles {
  primary: Member;
  replicas: Member[];
}

/** A primary and its replicas. */
export interface Group extends AsyncDisposable {
  /** For `openKv`. */
  address: string;
  /** Waits until every member is up and in step, and everyone agrees on the roles. */
  settled(): Promise<Roles>;
  /** Starts one more replica, and does not wait for its sync. */
  addReplica(...config: string[]): Promise<Member>;
}

/** The roles, if there is one primary and all the others follow it. */
async function rolesOf(members: Member[]): Promise<Roles | undefined> {
  const infos = await Promise.all(members.map((member) => member.info()));
  const at = infos.findIndex((info) => info.includes("role:master"));
  const online = infos[at]?.match(/state=online/g)?.length ?? 0;
  const linked = infos.filter((info) => info.includes("master_link_status:up")).length;
  if (at < 0 || online !== members.length - 1 || linked !== online) return;
  return { primary: members[at], replicas: members.toSpliced(at, 1) };
}

async function untilAgreed(members: Member[], agree: (roles: Roles) => Promise<boolean> | boolean) {
  let roles: Roles | undefined;
  await until(async () => (roles = await rolesOf(members)) && await agree(roles));
  return roles!;
}

/** Starts a server, behind a gate of `network` if there is one. */
async function startMember(own: AsyncDisposableStack, options: StartOptions, network?: Network) {
  const gate = await network?.addGate(options.mode === "sentinel");
  const config = [...options.config!, ...gate?.config ?? []];
  const server = own.use(await startValkeyServer({ ...options, config }));
  gate?.leadTo(server.port);
  return own.use(new Member(server, gate?.port));
}

async function startMembers(
  own: AsyncDisposableStack,
  replicas: number,
  config: string[],
  network?: Network,
) {
  const members = [await startMember(own, { config }, network)];
  async function addReplica(...more: string[]): Promise<Member> {
    const roles = await Promise.all(members.map((member) => member.isPrimary()));
    const follow = `replicaof 127.0.0.1 ${members[roles.indexOf(true)].port}`;
    members.push(await startMember(own, { config: [...config, follow, ...more] }, network));
    return members.at(-1)!;
  }
  while (members.length <= replicas) await addReplica();
  await untilAgreed(members, () => true);
  return { members, addReplica };
}

/** Keeps what `start` has started, unless it fails. */
async function owning<Started>(start: (own: AsyncDisposableStack) => Promise<Started>) {
  const own = new AsyncDisposableStack();
  const dispose = () => own.disposeAsync();
  const started = await start(own).catch((error) => dispose().then(() => Promise.reject(error)));
  return { ...started, [Symbol.asyncDispose]: dispose };
}

/** A primary and its replicas, with nothing that would promote one. */
export function startReplicated(
  { replicas = 1, config = CONFIG, network = undefined as Network | undefined } = {},
): Promise<Group> {
  return owning(async (own) => {
    const { members, addReplica } = await startMembers(own, replicas, config, network);
    const settled = () => untilAgreed(members, () => true);
    return { address: members[0].server.url, settled, addReplica };
  });
}

interface SentinelGroupOptions {
  replicas?: number;
  config?: string[];
  sentinelConfig?: string[];
  downAfterMs?: number;
  network?: Network;
}

/** A primary called "main", its replicas, and three sentinels that act within a second or two. */
export function startSentinelGroup(
  options: SentinelGroupOptions = {},
): Promise<Group & { sentinels: Member[] }> {
  return owning((own) => sentinelGroup(own, options));
}

async function sentinelGroup(own: AsyncDisposableStack, options: SentinelGroupOptions) {
  const { replicas = 1, config = CONFIG, sentinelConfig = [], network } = options;
  const { downAfterMs = DOWN_AFTER_MS } = options;
  const { members, addReplica } = await startMembers(own, replicas, config, network);
  const sentinels: Member[] = [];
  while (sentinels.length < 3) {
    const config = [...sentinelConfig, `sentinel monitor main 127.0.0.1 ${members[0].port} 2`];
    const sentinel = await startMember(own, { mode: "sentinel", config }, network);
    const tell = (words: string) => sentinel.admin.call("sentinel", ...words.split(" "));
    await tell("debug info-period 200 ping-period 200 publish-period 200 ask-period 100");
    await tell("debug tilt-period 100");
    await tell(`set main down-after-milliseconds ${downAfterMs} failover-timeout 2000`);
    sentinels.push(sentinel);
  }
  const agrees = async ({ admin }: Member, { primary }: Roles) => {
    const [master, followers, peers] = await Promise.all(
      ["master", "replicas", "sentinels"].map((topic) => admin.call("sentinel", topic, "main")),
    ) as string[][];
    return String(master).includes(`,port,${primary.port},`) &&
      String(master).includes(",flags,master,link-") &&
      (String(followers).match(/,flags,slave,link-.*?,master-link-status,ok,/g) ?? []).length ===
        followers.length &&
      String(master).includes(`,num-slaves,${members.length - 1},`) &&
      String(peers).match(/,flags,sentinel,link-/g)?.length === 2;
  };
  const settled = () =>
    untilAgreed(
      members,
      async (roles) =>
        (await Promise.all(sentinels.map((one) => agrees(one, roles)))).every(Boolean),
    );
  await settled();
  const address = `valkey://127.0.0.1:${sentinels[0].port}?master=main`;
  return { address, sentinels, settled, addReplica };
}

/** A cluster with one replica of each primary. The group is the shard of the default KV database. */
export function startClusterGroup({ config = CONFIG } = {}) {
  return owning((own) =>
    clusterGroup(own, [
      ...config,
      `cluster-node-timeout ${DOWN_AFTER_MS}`,
      "cluster-replica-validity-factor 0",
      "cluster-allow-replica-migration no",
    ])
  );
}

async function clusterGroup(own: AsyncDisposableStack, config: string[]) {
  const cluster = own.use(await startValkeyCluster({ replicas: 1, config }));
  const { servers, client } = cluster;
  const everyone = servers.map((server) => own.use(new Member(server)));
  const shard = Math.floor(await client.cluster("KEYSLOT", "{default}") / 16384 * 3);
  const members = [everyone[shard], everyone[shard + 3]];
  const settled = () =>
    untilAgreed(members, async ({ primary }) => {
      const id = await primary.admin.cluster("MYID");
      const agrees = async ({ admin }: Member) => {
        const nodes = String(await admin.cluster("NODES"));
        return !/fail[? ,]|disconnected/.test(nodes) && nodes.includes(`slave ${id}`) &&
          (await admin.cluster("INFO")).includes("cluster_state:ok");
      };
      return (await Promise.all(everyone.map(agrees))).every(Boolean);
    });

  /** Cuts `member` off from the other nodes, but not from clients. Without one, it mends that. */
  let buses: Awaited<ReturnType<typeof startFaultProxy>>[] | undefined;
  async function isolate(member?: Member): Promise<void> {
    buses ??= await Promise.all(everyone.map(async ({ server, admin }) => {
      const bus = own.use(await startFaultProxy(server.port + 1));
      await admin.config("SET", "cluster-announce-bus-port", bus.port);
      return bus;
    }));
    const id = await member?.admin.cluster("MYID");
    // Each message names its sender at this offset.
    const unlessFromIt: Tap = (chunk, link) =>
      chunk.toString("latin1", 40, 80) === id || pass(chunk, link);
    if (member) {
      await until(async () => {
        const lists = await Promise.all(everyone.map(({ admin }) => admin.cluster("NODES")));
        return buses!.every(({ port }) => lists.every((list) => `${list}`.includes(`@${port}`)));
      });
    }
    buses.forEach((bus, index) => {
      bus.requests = everyone[index] === member ? () => {} : member ? unlessFromIt : pass;
    });
    // A node would wait for ever for the answer to a ping that was swallowed.
    if (!member) await Promise.all(buses.map((bus) => bus.dropAll()));
  }

  async function addReplica(...more: string[]): Promise<Member> {
    const { primary } = await settled();
    const options = { config: [...config, "cluster-ping-interval 100", ...more] };
    const added = await startMember(own, { ...options, mode: "cluster" });
    for (const { port } of everyone) await added.admin.cluster("MEET", "127.0.0.1", port, port + 1);
    const id = await primary.admin.cluster("MYID");
    await until(() => added.admin.cluster("REPLICATE", id).catch(() => false));
    for (const list of [everyone, members]) list.push(added);
    return added;
  }

  return { address: servers[(shard + 1) % 3].url, cluster, settled, isolate, addReplica };
}
