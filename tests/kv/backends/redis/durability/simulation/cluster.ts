// One shard and the primaries of two others, after cluster_legacy.c of Valkey 8.
import type { KnownServers, Survey } from "../../../../../../redis/replication.ts";
import type { ClusterNode } from "../../../../../../valkey/replication/cluster_survey.ts";
import type { Group, Rule } from "./group.ts";
import { Server } from "./server.ts";
import { Host, type Timeline } from "./timeline.ts";

const NODE_TIMEOUT_MS = 1500;

/** What one node knows of another. */
interface Peer {
  answeredAt: number;
  failedAt?: number;
  follows?: Server;
  isBarred: boolean;
}

/** What one node knows of the cluster. */
interface View {
  owner: Server;
  epoch: number;
  peers: Map<Host, Peer>;
  votedAt: number;
  standsAt?: number;
}

export class Cluster implements Group {
  readonly hosts = [1, 2].map((id) => new Host(`10.0.1.${id}:6379`));
  latest: Server;
  readonly #views = new Map<Host, View>();
  /** With cluster-replica-validity-factor 0, a replica stands however old its data is. */
  readonly #checksAge: boolean;
  /** As when the nodes have different timeouts. */
  readonly #servesAlone: boolean;
  #epoch = 1;
  #ticks = 0;

  constructor(readonly time: Timeline, servers: Server[], readonly promote: (one: Server) => void) {
    this.latest = servers[0];
    this.#checksAge = time.chance(0.5);
    this.#servesAlone = time.chance(0.4);
    for (const node of [...this.hosts, ...servers]) this.add(node);
  }

  add(node: Host): void {
    const [owner, epoch] = [this.latest, this.#epoch];
    const own: View = { owner, epoch, peers: new Map(), votedAt: -Infinity };
    this.#views.set(node, own);
    for (const [other, view] of this.#views) {
      if (other === node) continue;
      view.peers.set(node, this.#told(node));
      own.peers.set(other, this.#told(other));
    }
  }

  /** A primary that reaches no other stops serving, once it has noticed. */
  serves(server: Server): boolean {
    const view = this.#views.get(server)!;
    return this.#servesAlone || this.hosts.some((host) => !this.#isSilent(view, host));
  }

  find(client: Host): Server | undefined {
    const node = this.time.pick([...this.#views.keys()].filter((one) => client.talksTo(one)));
    return node && this.#views.get(node)!.owner;
  }

  disowns(server: Server): boolean {
    // Nothing ties a replica of a former primary to this shard, unless the database names it.
    const { latest } = this;
    const isAstray = server.follows &&
      this.hosts.some((host) => this.#views.get(host)!.peers.get(server)!.follows !== latest);
    if (isAstray && !latest.data.stored.includes(server.name)) return true;
    let votes = 0;
    for (const [node, { owner, peers }] of this.#views) {
      if ((node === owner || !(node instanceof Server)) && peers.get(server)?.failedAt) votes++;
    }
    return votes >= 2;
  }

  /** CLUSTER FAILOVER, or with FORCE, for which the primary is not asked. */
  plannedFailover(): void {
    const candidates = [...this.#views.keys()].filter((node) =>
      node instanceof Server && node.follows === this.latest && !node.isLoading
    );
    const replica = this.time.pick(candidates) as Server | undefined;
    if (!replica || !this.hosts.every((host) => replica.talksTo(host))) return;
    if (this.time.chance(0.5)) {
      const primary = this.latest;
      if (!replica.isLinked || !replica.talksTo(primary)) return;
      Object.assign(replica, { data: primary.data, logged: primary.data, offset: primary.offset });
      this.#win(replica);
      this.#tell(replica, primary);
    } else this.#win(replica);
  }

  survey(rule: Rule, client: Host, primary: Server, known: KnownServers): Survey {
    const { peers } = this.#views.get(primary)!;
    const primaries = [...peers].filter(([host, { follows, failedAt }]) =>
      !follows && !(failedAt && host instanceof Server)
    );
    const others = primaries.map(([host]) => host).filter((host) => client.talksTo(host)).map((
      one,
    ) => this.#list(one));
    return rule.clusterSurvey(0, this.#list(primary), others, known);
  }

  tick(): void {
    const { now } = this.time;
    let place = this.#ticks++;
    for (const [node, view] of this.#views) {
      const pings = ++place % 3 === 0;
      if (!node.runs) continue;
      for (const [other, peer] of view.peers) {
        if (pings && node.talksTo(other)) this.#tell(other, node);
        else if (!peer.failedAt && this.#isSilent(view, other)) this.#markIfFailing(node, other);
      }
      if (!(node instanceof Server) || !node.follows) continue;
      const isTooOld = this.#checksAge && !node.isLinked &&
        now - (node.linkDownSince ?? -Infinity) > 10 * NODE_TIMEOUT_MS;
      const stands = view.peers.get(view.owner)?.failedAt && !node.isBarred && !isTooOld &&
        !node.isLoading;
      if (!stands) view.standsAt = undefined;
      else if (now >= (view.standsAt ??= now + this.time.between(500, 2000))) {
        this.#stand(node, view);
      }
    }
  }

  #told(node: Host): Peer {
    const { follows, isBarred = false } = node as Partial<Server>;
    return { answeredAt: this.time.now, follows, isBarred };
  }

  /** `listener` gets a pong from `node`. */
  #tell(node: Host, listener: Host): void {
    const [view, told] = [this.#views.get(listener)!, this.#views.get(node)!];
    // An UPDATE message also passes on what `node` knows of another owner.
    if (told.epoch > view.epoch && told.owner !== listener) {
      Object.assign(view, { owner: told.owner, epoch: told.epoch });
      view.peers.get(told.owner)!.follows = undefined;
      if (listener instanceof Server) listener.follow(told.owner);
    }
    const { failedAt } = view.peers.get(node)!;
    const votes = node === view.owner || !(node instanceof Server);
    const staysFailed = votes && failedAt && this.time.now - failedAt < 2 * NODE_TIMEOUT_MS;
    view.peers.set(node, { ...this.#told(node), failedAt: staysFailed ? failedAt : undefined });
  }

  #isSilent({ peers }: View, other: Host): boolean {
    const peer = peers.get(other);
    return peer !== undefined && this.time.now - peer.answeredAt > NODE_TIMEOUT_MS;
  }

  /** markNodeAsFailingIfNeeded */
  #markIfFailing(node: Host, failing: Host): void {
    const voters = [...this.hosts, this.#views.get(node)!.owner];
    const reports = voters.filter((voter) =>
      node.talksTo(voter) && this.#isSilent(this.#views.get(voter)!, failing)
    );
    if (reports.length < 2) return;
    for (const [other, { peers }] of this.#views) {
      if (other !== failing && node.reaches(other)) peers.get(failing)!.failedAt ??= this.time.now;
    }
  }

  /** clusterSendFailoverAuthIfNeeded */
  #stand(replica: Server, view: View): void {
    const { now } = this.time;
    view.standsAt = now + 4 * NODE_TIMEOUT_MS;
    const votes = this.hosts.filter((host) => {
      const voter = this.#views.get(host)!;
      const agrees = replica.talksTo(host) && voter.epoch <= view.epoch &&
        voter.peers.get(view.owner)!.failedAt && now - voter.votedAt > 2 * NODE_TIMEOUT_MS;
      if (agrees) voter.votedAt = now;
      return agrees;
    });
    if (votes.length === 2) this.#win(replica);
  }

  #win(replica: Server): void {
    this.promote(replica);
    this.latest = replica;
    Object.assign(this.#views.get(replica)!, { owner: replica, epoch: ++this.#epoch });
  }

  /** CLUSTER NODES */
  #list(node: Host): ClusterNode[] {
    const { owner, epoch, peers } = this.#views.get(node)!;
    return [...this.#views.keys()].map((other) => {
      const { follows, isBarred, failedAt } = peers.get(other) ?? this.#told(other);
      const flags = [follows ? "slave" : "master"];
      if (other === node) flags.push("myself");
      if (failedAt) flags.push("fail");
      if (isBarred) flags.push("nofailover");
      const slot = other === owner ? 0 : this.hosts.indexOf(other) + 1;
      return {
        id: other.name,
        name: other.name,
        flags,
        primaryId: follows?.name ?? "-",
        epoch: other === owner ? epoch : 1,
        slots: other === owner || slot > 0 ? [[slot, slot]] : [],
      };
    });
  }
}
