// One history: servers, clients and faults, all drawn from a seed.
import { InSync } from "../../../../../../kv/backends/redis/durability/in_sync.ts";
import { clusterSurvey } from "../../../../../../valkey/replication/cluster_survey.ts";
import { sentinelSurvey } from "../../../../../../valkey/replication/sentinel_survey.ts";
import { Client } from "./client.ts";
import { Cluster } from "./cluster.ts";
import type { Group, Rule } from "./group.ts";
import { Promises } from "./promises.ts";
import { Sentinels } from "./sentinels.ts";
import { Server } from "./server.ts";
import { type Host, Timeline } from "./timeline.ts";

const KEYS = 4;
/** No commit changes this key after the first. */
const QUIET_KEY = KEYS;
const FAULTS_END_MS = 14_000;
/** Two failovers that race can leave the sentinels with a replica for their primary for a while. */
const RECOVERY_MS = 90_000;

export interface Outcome {
  violation?: string;
  acknowledged: number;
  promotions: { safe: number; excused: number };
  lines: string[];
}

export function simulate(
  seed: number,
  { rule = { InSync, sentinelSurvey, clusterSurvey } as Rule, logs = false } = {},
): Promise<Outcome> {
  return new History(new Timeline(seed, logs), rule).run();
}

class History {
  readonly #servers: Server[] = [];
  readonly #clients: Client[] = [];
  readonly #promises: Promises;
  readonly #group?: Group;
  readonly #syncDelayMs: number;
  /** How long a commit, and a read of the quiet key, may take. */
  #longestMs = { commit: Infinity, read: Infinity };
  #hasRecovered = false;

  constructor(readonly time: Timeline, readonly rule: Rule) {
    this.#promises = new Promises(time, this.#servers);
    this.#syncDelayMs = time.pick([0, 1000, 5000]);
    const primary = this.#addServer();
    if (time.chance(0.04)) return;
    for (let count = time.pick([1, 1, 1, 2, 2, 3]); count > 0; count--) {
      const replica = this.#addServer();
      replica.isBarred = count > 1 && time.chance(0.2);
      replica.isAnnounced = time.chance(0.85);
      replica.term = primary.term;
      replica.follow(primary);
      replica.upstream!.phase = "streaming";
      replica.term = primary.term;
    }
    const promote = (server: Server) => {
      this.#promises.onPromotion(server);
      server.promote();
    };
    const Kind = time.chance(0.55) ? Sentinels : Cluster;
    this.#group = new Kind(time, this.#servers, promote);
    time.log(() => `${Kind.name}, ${this.#servers.map(describe).join(", ")}`);
  }

  get #primary(): Server {
    return this.#group?.latest ?? this.#servers[0];
  }

  get #hosts(): Host[] {
    return [...this.#servers, ...this.#group?.hosts ?? [], ...this.#clients];
  }

  async run(): Promise<Outcome> {
    const { time } = this;
    const promises = this.#promises;
    this.#tick();
    if (this.#group && time.chance(0.1)) this.#planOneFault();
    else {
      for (let count = time.pick([1, 2, 2]); count > 0; count--) {
        time.after(time.chance(0.8) ? 0 : time.between(0, 10_000), () => this.#addClient());
      }
      // Faults that follow each other closely find what single ones do not.
      for (let at = time.between(500, 3000); at < FAULTS_END_MS - 2000;) {
        time.after(at, () => this.#fault());
        at += time.between(0, time.pick([300, 3000, 6000, 6000]));
      }
    }
    time.after(FAULTS_END_MS, () => this.#recover());
    const isOverdue = () => time.now > FAULTS_END_MS + RECOVERY_MS;
    await time.runUntil(() => this.#hasRecovered || isOverdue() || Boolean(promises.violation));
    if (isOverdue()) promises.broken("Commits did not go on after the faults had ended");
    const { violation, acknowledged: { length }, promotions } = promises;
    return { violation, acknowledged: length, promotions, lines: time.lines };
  }

  readonly #tick = (): boolean => {
    for (const server of this.#servers) if (server.runs) server.tick();
    if (this.#group) {
      this.#group.tick();
      this.#promises.tick(this.#group);
    }
    for (const client of this.#clients) if (this.time.chance(0.05)) client.hearOfFailover();
    this.time.after(200, this.#tick);
    return true;
  };

  #addServer(): Server {
    const name = `10.0.0.${this.#servers.length + 1}:6379`;
    return this.#servers[this.#servers.push(new Server(name, this.time, this.#syncDelayMs)) - 1];
  }

  #newClient(): Client {
    const name = `app${this.#clients.length + 1}`;
    const client = new Client(name, this.time, this.rule, this.#servers, this.#group);
    this.#clients.push(client);
    return client;
  }

  #addClient(): boolean {
    const { time } = this;
    const client = this.#newClient();
    client.mayOnlyRead = time.chance(0.1);
    const restMs = time.pick([300, 1000, 1000, 5000]);
    const anyKey = () => Math.floor(time.between(0, KEYS));
    if (!client.mayOnlyRead) this.#loop(client, restMs, () => this.#commit(client, anyKey()));
    if (client.mayOnlyRead || time.chance(0.6)) {
      this.#loop(client, restMs / 2, () => this.#read(client, anyKey()));
    }
    return true;
  }

  async #loop(client: Client, restMs: number, call: () => Promise<unknown>): Promise<void> {
    while (this.time.now < FAULTS_END_MS + 2000) {
      await call();
      await client.sleep(this.time.between(0, 2 * restMs));
    }
  }

  async #commit(client: Client, key: number): Promise<boolean> {
    const startedAt = this.time.now;
    // A commit has checks, so it must be no more stale than a read.
    const check = this.#promises.onRead(key);
    const done = await client.commit(key);
    if (done) check({ last: done[0] });
    this.time.log(() => `${client.name} commits: ${done?.[0].receipt} on ${done?.[1].name}`);
    if (done) this.#promises.onAcknowledged(...done);
    if (this.time.now - startedAt > this.#longestMs.commit) {
      this.#promises.broken("A commit paused");
    }
    return done !== undefined;
  }

  async #read(client: Client, key: number): Promise<void> {
    const startedAt = this.time.now;
    const check = this.#promises.onRead(key);
    const found = await client.read(key);
    this.time.log(() => `${client.name} reads: ${found?.[1]?.receipt}`);
    if (found) check(...found);
    if (this.time.now - startedAt > this.#longestMs.read) this.#promises.broken("A read paused");
  }

  /** One fault, which may hold up commits only for so long, and reads of other entries not at all. */
  #planOneFault(): void {
    const { time } = this;
    const replica = this.#servers[1];
    // The sentinels show only how old the INFO of a hidden replica is.
    const givenUpMs = replica.isBarred ? 0 : replica.isAnnounced ? 5000 : 15_000;
    const [name, pauseMs, cause] = time.pick<[string, number, () => unknown]>([
      ["a replica is added", 0, () => this.#addReplica()],
      ["a replica dies", givenUpMs, () => replica.kill()],
      ["a replica freezes", givenUpMs, () => replica.isFrozen = true],
      ["a link is cut", replica.isBarred ? 0 : Infinity, () => this.#cutLink(replica)],
    ]);
    // The log's fsync alone can take 400 ms.
    this.#longestMs = { commit: pauseMs + 900, read: 900 };
    const writer = this.#newClient();
    time.after(0, () => {
      this.#commit(writer, QUIET_KEY)
        .then(() => this.#loop(writer, 300, () => this.#commit(writer, 0)));
      return true;
    });
    time.after(time.between(1500, 8000), () => {
      const reader = this.#newClient();
      this.#loop(reader, time.pick([200, 2000]), () => this.#read(reader, QUIET_KEY));
      return true;
    });
    time.after(time.between(1500, 4000), () => {
      time.log(() => name);
      cause();
    });
    time.after(FAULTS_END_MS - 1, () => this.#longestMs = { commit: Infinity, read: Infinity });
  }

  #fault(): void {
    const { time } = this;
    const group = this.#group;
    const server = time.chance(0.4) ? this.#primary : time.pick(this.#servers);
    const host = group && time.chance(0.15) ? time.pick(group.hosts) : server;
    const later = (undo: () => unknown) =>
      time.after(time.between(0, time.pick([300, 4000, 12_000])), () => {
        time.log(() => `${name} ends`);
        undo();
      });
    const faults: Record<string, () => unknown> = {
      "kill": () => {
        if (host === server) server.kill();
        else host.isUp = false;
        later(() => host === server ? server.restart() : host.isUp = true);
      },
      "freeze": () => {
        host.isFrozen = host.isUp;
        later(() => host.isFrozen = false);
      },
      "lost replies": () => {
        const client = time.pick(this.#clients) ?? {};
        client.lossRate = 0.3;
        later(() => client.lossRate = 0);
      },
      "paused client": () => {
        const client = time.pick(this.#clients) ?? {};
        client.pausedUntil = time.now + time.between(500, 8000);
      },
      ...group && {
        "cut link": () => {
          this.#cutLink(server);
          later(() => server.cannotFollow = false);
        },
        "dropped link": () => server.dropLink(),
        "one-way partition": () => {
          const other = time.pick(this.#hosts.filter((other) => other !== host));
          const [from, to] = time.chance(0.5) ? [host, other] : [other, host];
          from.cutFrom.add(to);
          later(() => from.cutFrom.delete(to));
        },
        "partition": () => this.#partition(server, later),
        "staged partition": () => this.#partition(this.#primary, later, 3000),
        "planned failover": () => group.plannedFailover(),
        "planned failovers": () => {
          group.plannedFailover();
          time.after(
            time.between(500, 4000),
            () => time.now < FAULTS_END_MS && group.plannedFailover(),
          );
        },
        "two failovers around a paused commit": () => {
          const client = this.#clients.find(({ mayOnlyRead }) => !mayOnlyRead);
          if (!client || time.now > FAULTS_END_MS - 5000) return;
          group.plannedFailover();
          client.pausedUntil = time.now + 5000;
          this.#commit(client, 0);
          time.after(time.between(3000, 5000), () => group.plannedFailover());
        },
        "new replica whose link is soon cut": () => {
          if (this.#servers.length === 4 || time.now > FAULTS_END_MS - 5000) return;
          const replica = this.#addReplica();
          time.after(time.between(1000, 5000), () => this.#cutLink(replica));
        },
        "a replica is given up, and returns to the other side": () => {
          const primary = this.#primary;
          const replica = this.#servers.find((other) => other !== primary)!;
          if (time.now > FAULTS_END_MS - 9000) return;
          replica.isFrozen = replica.isUp;
          time.after(4000, () => {
            replica.isFrozen = false;
            return this.#splitClients(primary);
          });
        },
        "a planned failover as a partition begins": () => {
          const primary = this.#primary;
          group.plannedFailover();
          time.after(time.pick([0, 700]), () => this.#splitClients(primary));
        },
        "the primary loses the voters, but not its replicas": () => {
          const primary = this.#primary;
          for (const voter of group.hosts) primary.cutFrom.add(voter);
          if (this.#clients.length < 4) {
            time.after(time.between(2000, 5000), () => this.#addClient());
          }
        },
        "new replica": () => this.#servers.length < 4 && this.#addReplica(),
        "late client": () => this.#clients.length < 3 && time.after(0, () => this.#addClient()),
      },
    };
    const name = time.pick(Object.keys(faults));
    time.log(() => `${name} (${host.name})`);
    faults[name]();
  }

  /** Parts a site around `center` from the rest. Each link fails at its own time within `spreadMs`. */
  #partition(center: Server, later: (undo: () => void) => void, spreadMs = 0): void {
    const { time } = this;
    const site = this.#hosts.filter((host) =>
      host === center || time.chance(host instanceof Client ? 0.5 : 0.25)
    );
    time.log(() => `  the site is ${site.map(({ name }) => name).join(", ")}`);
    let isOver = false;
    for (const far of this.#hosts.filter((host) => !site.includes(host))) {
      // Some clients reach both sides.
      if (far instanceof Client && time.chance(0.3)) continue;
      time.after(time.between(0, spreadMs), () => {
        if (isOver || time.now >= FAULTS_END_MS) return;
        for (const near of site) [near.cutFrom.add(far), far.cutFrom.add(near)];
      });
    }
    if (time.chance(0.5)) return;
    later(() => {
      isOver = true;
      for (const host of this.#hosts) host.cutFrom.clear();
    });
  }

  /** Parts the site of `primary` from the rest for good, and starts a client that reaches both. */
  #splitClients(primary: Server): boolean {
    this.#partition(primary, () => {});
    return this.#clients.length < 4 && this.#addClient();
  }

  #cutLink(server: Server): void {
    server.cannotFollow = true;
    server.dropLink();
  }

  #addReplica(): Server {
    const replica = this.#addServer();
    this.#promises.excused.add(replica);
    replica.follow(this.#primary);
    this.#group!.add(replica);
    return replica;
  }

  #recover(): boolean {
    this.time.log(() => "the faults end");
    for (const host of this.#hosts) {
      if (host instanceof Server) host.restart(), host.cannotFollow = false;
      if (host instanceof Client) host.lossRate = 0;
      Object.assign(host, { isUp: true, isFrozen: false }).cutFrom.clear();
    }
    const client = this.#clients.find(({ mayOnlyRead }) => !mayOnlyRead) ?? this.#newClient();
    (async () => {
      do while (!await this.#commit(client, 0)); while (
        this.#promises.acknowledged.at(-1)!.term !== this.#primary.term
      );
      this.#promises.onEnd(this.#primary);
      this.#hasRecovered = true;
    })();
    return true;
  }
}

function describe({ name, isBarred, isAnnounced }: Server): string {
  return `${name}${isBarred ? " barred" : ""}${isAnnounced ? "" : " hidden"}`;
}
