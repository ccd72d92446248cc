// Three sentinels with a quorum of two, after sentinel.c of Valkey 8.
import { type KnownServers, splitName, type Survey } from "../../../../../../redis/replication.ts";
import type {
  Fields,
  SentinelAnswer,
} from "../../../../../../valkey/replication/sentinel_survey.ts";
import type { Group, Rule } from "./group.ts";
import type { Server } from "./server.ts";
import { Host, type Timeline } from "./timeline.ts";

const PING_MS = 1000;
const HELLO_MS = 2000;
const FAILOVER_TIMEOUT_MS = 4000;

/** What one sentinel knows of one server. */
class Instance {
  infoAt = -Infinity;
  runId = "";
  isBarred = false;
  isAnnounced = true;
  offset = 0;
  linkDownMs = 0;
  links: string[] = [];
  /** The primary that it reported, and since when. "itself" if it reported that it is one. */
  follows?: Server | "itself";
  followsSince: number;
  wasDownAt = -Infinity;

  constructor(public answeredAt: number) {
    this.followsSince = answeredAt;
  }
}

class Sentinel extends Host {
  primary!: Server;
  epoch = 0;
  votedIn = 0;
  triedAt = -Infinity;
  instances = new Map<Server, Instance>();
  failover?: { epoch: number; since: number; chosen?: Server; isSent?: boolean; isDone?: boolean };
}

export class Sentinels implements Group {
  readonly hosts = [1, 2, 3].map((id) => new Sentinel(`10.0.1.${id}:26379`));
  readonly #downAfterMs: number;
  readonly #infoMs: number;
  #ticks = 0;

  constructor(readonly time: Timeline, servers: Server[], readonly promote: (one: Server) => void) {
    this.#downAfterMs = time.pick([1200, 2000]);
    this.#infoMs = time.pick([1000, 3000, 10_000]);
    for (const sentinel of this.hosts) {
      sentinel.primary = servers[0];
      for (const server of servers) sentinel.instances.set(server, new Instance(0));
      for (const [server, instance] of sentinel.instances) {
        this.#refresh(sentinel, server, instance);
      }
    }
  }

  get latest(): Server {
    return this.#named(this.hosts.reduce((a, b) => b.epoch > a.epoch ? b : a));
  }

  add(): void {}

  serves(): boolean {
    return true;
  }

  find(client: Host): Server | undefined {
    const sentinel = this.time.pick(this.hosts.filter((one) => client.talksTo(one)));
    return sentinel && this.#named(sentinel);
  }

  disowns(server: Server): boolean {
    let down = 0;
    for (const sentinel of this.hosts) {
      if (!sentinel.instances.has(server)) return true;
      if (this.#isDown(sentinel, server)) down++;
    }
    return down >= 2;
  }

  /** SENTINEL FAILOVER needs no vote. */
  plannedFailover(): void {
    const sentinel = this.time.pick(this.hosts);
    if (!sentinel.runs || sentinel.failover || !this.#select(sentinel)) return;
    sentinel.votedIn = this.#nextEpoch();
    sentinel.failover = { epoch: sentinel.votedIn, since: this.time.now };
  }

  survey(rule: Rule, client: Host, primary: Server, known: KnownServers): Survey {
    const answers = this.hosts.filter((one) => client.talksTo(one))
      .map((sentinel) => this.#answer(sentinel, primary));
    return rule.sentinelSurvey(answers, known);
  }

  tick(): void {
    const { now } = this.time;
    this.#ticks++;
    this.hosts.forEach((sentinel, place) => {
      if (!sentinel.runs) return;
      const isDue = (periodMs: number) => (this.#ticks + 2 * place) % (periodMs / 200) === 0;
      for (const [server, instance] of sentinel.instances) {
        if (this.#isDown(sentinel, server)) instance.wasDownAt = now;
        if (!sentinel.talksTo(server)) continue;
        if (isDue(PING_MS)) instance.answeredAt = now;
        const isUrgent = sentinel.failover || instance.linkDownMs !== 0 ||
          this.#isDown(sentinel, sentinel.primary);
        if (now - instance.infoAt >= (isUrgent ? 1000 : this.#infoMs)) {
          this.#refresh(sentinel, server, instance);
        }
      }
      if (isDue(HELLO_MS)) this.#sayHello(sentinel);
      if (sentinel.failover) this.#advanceFailover(sentinel);
      else this.#standForLeader(sentinel);
    });
  }

  /** Two failovers in one epoch would leave the sentinels at odds for ever, so none share one. */
  #nextEpoch(): number {
    return 1 + Math.max(...this.hosts.map(({ votedIn }) => votedIn));
  }

  #named({ primary, failover }: Sentinel): Server {
    return failover?.isDone ? failover.chosen! : primary;
  }

  #isDown(sentinel: Sentinel, server: Server): boolean {
    const { now } = this.time;
    const { answeredAt, follows, followsSince } = sentinel.instances.get(server)!;
    const claimsToFollow = server === sentinel.primary && follows && follows !== "itself";
    return now - answeredAt > this.#downAfterMs ||
      Boolean(claimsToFollow && now - followsSince > this.#downAfterMs + 2 * this.#infoMs);
  }

  /** sentinelRefreshInstanceInfo */
  #refresh(sentinel: Sentinel, server: Server, instance: Instance): void {
    const { now } = this.time;
    const { primary, failover, instances } = sentinel;
    const follows = server.follows ?? "itself";
    if (follows !== instance.follows) Object.assign(instance, { follows, followsSince: now });
    Object.assign(instance, { infoAt: now, runId: server.runId, linkDownMs: 0 });
    if (server.follows) {
      const { isBarred, isAnnounced, offset, isLinked, linkDownSince } = server;
      Object.assign(instance, { isBarred, isAnnounced, offset });
      if (!isLinked) instance.linkDownMs = linkDownSince ? now - linkDownSince + 1 : -1000;
    }
    if (server === primary) {
      instance.links = server.downstream.map(({ replica }) => replica.name);
      for (const { replica } of server.downstream) {
        if (!instances.has(replica)) instances.set(replica, new Instance(now));
      }
    } else if (failover?.isSent && failover.chosen === server) {
      if (follows !== "itself" || failover.isDone) return;
      Object.assign(failover, { isDone: true, since: now });
      sentinel.epoch = failover.epoch;
      this.#sayHello(sentinel);
    } else if (follows !== primary) {
      const waitMs = follows === "itself" ? 4 * HELLO_MS : FAILOVER_TIMEOUT_MS;
      const looksSane = instances.get(primary)!.follows === "itself" &&
        !this.#isDown(sentinel, primary);
      const since = Math.max(instance.followsSince, instance.wasDownAt);
      if (looksSane && now - since > waitMs) this.#sendReplicaOf(server, primary);
    }
  }

  #sendReplicaOf(server: Server, primary: Server): void {
    if (server.isLoading) return;
    this.time.log(() => `${server.name} is told to follow ${primary.name}`);
    server.follow(primary);
    server.generation++;
  }

  #sayHello(sentinel: Sentinel): void {
    for (const peer of this.hosts) {
      if (!sentinel.talksTo(peer)) continue;
      peer.votedIn = Math.max(peer.votedIn, sentinel.votedIn);
      if (peer.epoch >= sentinel.epoch) continue;
      peer.epoch = sentinel.epoch;
      // A real one would go on with a failover of its own, and the two might never agree again.
      if (peer.primary !== this.#named(sentinel) || peer.failover) {
        this.#switch(peer, this.#named(sentinel));
      }
    }
  }

  /** sentinelResetPrimaryAndChangeAddress forgets all but the addresses. */
  #switch(sentinel: Sentinel, primary: Server): void {
    this.time.log(() => `${sentinel.name} names ${primary.name} in epoch ${sentinel.epoch}`);
    const servers = new Set([...sentinel.instances.keys(), primary]);
    sentinel.instances = new Map([...servers].map((one) => [one, new Instance(this.time.now)]));
    sentinel.primary = primary;
    sentinel.failover = undefined;
    sentinel.triedAt = -Infinity;
  }

  #standForLeader(sentinel: Sentinel): void {
    const { now } = this.time;
    const { primary } = sentinel;
    if (!this.#isDown(sentinel, primary) || now - sentinel.triedAt < 2 * FAILOVER_TIMEOUT_MS) {
      return;
    }
    const peers = this.hosts.filter((peer) => sentinel.talksTo(peer) && peer.primary === primary);
    if (peers.filter((peer) => this.#isDown(peer, primary)).length < 2) return;
    const epoch = this.#nextEpoch();
    const voters = peers.filter(({ votedIn }) => votedIn < epoch);
    for (const voter of voters) Object.assign(voter, { votedIn: epoch, triedAt: now });
    if (voters.length >= 2) sentinel.failover = { epoch, since: now };
  }

  #advanceFailover(sentinel: Sentinel): void {
    const failover = sentinel.failover!;
    const isOverdue = this.time.now - failover.since > FAILOVER_TIMEOUT_MS;
    const chosen = failover.chosen;
    if (failover.isDone) {
      const others = [...sentinel.instances.keys()].filter((server) =>
        server !== chosen && server !== sentinel.primary && !this.#isDown(sentinel, server)
      );
      for (const server of others) {
        if (server.follows !== chosen && sentinel.talksTo(server)) {
          this.#sendReplicaOf(server, chosen!);
        }
      }
      const allFollow = others.every((server) => server.follows === chosen && server.isLinked);
      if (allFollow || isOverdue) this.#switch(sentinel, chosen!);
    } else if (!chosen) {
      failover.chosen = this.#select(sentinel);
      if (!failover.chosen) sentinel.failover = undefined;
    } else if (isOverdue) sentinel.failover = undefined;
    else if (!failover.isSent && sentinel.talksTo(chosen)) {
      failover.isSent = true;
      if (chosen.isLoading) return;
      this.promote(chosen);
      chosen.generation++;
    }
  }

  /** sentinelSelectReplica, which looks neither at a replica's role nor at its sync. */
  #select(sentinel: Sentinel): Server | undefined {
    const { now } = this.time;
    const silentMs = now - sentinel.instances.get(sentinel.primary)!.answeredAt;
    const longestDownMs = Math.max(0, silentMs - this.#downAfterMs) + 10 * this.#downAfterMs;
    const eligible = [...sentinel.instances].filter(([server, instance]) =>
      server !== sentinel.primary && server.isUp && !this.#isDown(sentinel, server) &&
      !instance.isBarred && now - instance.infoAt <= 30_000 && instance.linkDownMs <= longestDownMs
    );
    // The priorities may differ, so it need not be the one that has the most.
    if (this.time.chance(0.3)) return this.time.pick(eligible)?.[0];
    return eligible.sort(([, a], [, b]) => b.offset - a.offset)[0]?.[0];
  }

  #answer(sentinel: Sentinel, ours: Server): SentinelAnswer {
    const { now } = this.time;
    const fieldsOf = (server: Server, instance: Instance): Fields => ({
      ip: splitName(server.name).host,
      port: "6379",
      runid: instance.runId,
      flags: this.#isDown(sentinel, server) ? "s_down" : "",
      "last-ok-ping-reply": String(Math.round(now - instance.answeredAt)),
      "slave-priority": instance.isBarred ? "0" : "100",
    });
    const primary = fieldsOf(sentinel.primary, sentinel.instances.get(sentinel.primary)!);
    if (sentinel.failover) primary.flags += ",failover_in_progress";
    primary["config-epoch"] = String(sentinel.epoch);
    primary["down-after-milliseconds"] = String(this.#downAfterMs);
    primary["num-slaves"] = String(sentinel.instances.size - 1);
    const replicas: Fields[] = [];
    const { links } = sentinel.instances.get(sentinel.primary)!;
    const lines = links.map((name) =>
      `\nslave0:ip=${splitName(name).host},port=6379,state=online,offset=1,lag=0`
    );
    const cached: [number, string][] = [[0, lines.join("")]];
    for (const [server, instance] of sentinel.instances) {
      if (server === sentinel.primary) continue;
      if (instance.isAnnounced) replicas.push(fieldsOf(server, instance));
      else {
        const { runId, isBarred, infoAt } = instance;
        const info = `\nrun_id:${runId}\r\ntcp_port:6379\r\nslave_priority:${isBarred ? 0 : 100}\r`;
        cached.push([now - infoAt, info]);
      }
    }
    const peers = this.hosts.filter((peer) => peer !== sentinel).map(({ name }) => ({
      runid: name,
    }));
    return {
      namesOurs: sentinel.primary === ours,
      primary,
      replicas,
      peers,
      cached: cached.length > 1 ? { periodMs: this.#infoMs, infos: cached } : undefined,
    };
  }
}
