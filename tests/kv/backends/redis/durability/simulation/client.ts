// A handle: the real rule, on a port to the modelled servers. It retries as Durability does.
import type { InSync } from "../../../../../../kv/backends/redis/durability/in_sync.ts";
import type {
  Clock,
  OwnAccount,
  Probe,
  Servers,
  Status,
} from "../../../../../../kv/backends/redis/durability/servers.ts";
import type { Survey } from "../../../../../../redis/replication.ts";
import type { Group, Rule } from "./group.ts";
import type { Commit, Data, Server } from "./server.ts";
import { Host, type Timeline } from "./timeline.ts";

const SILENCE_MS = 2000;
const WAIT_MS = 100;
const TRYING_MS = 30_000;
/** Making an error for each failure would take most of the time. */
const FAILED = new Error("The request failed");

export class Client extends Host implements Clock {
  /** The chance that a reply is lost, and the connection with it. */
  lossRate = 0;
  mayOnlyRead = false;
  pausedUntil = 0;
  #current?: { connection: Connection; rule: InSync };
  #writes = 0;

  constructor(
    name: string,
    readonly time: Timeline,
    readonly code: Rule,
    readonly servers: Server[],
    readonly group?: Group,
  ) {
    super(name);
  }

  now(): number {
    return this.time.now;
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.deliver(ms, resolve));
  }

  /** Runs `settle` in this process, which may be paused. */
  deliver(ms: number, settle: () => void): void {
    this.time.after(ms, () => {
      if (this.time.now < this.pausedUntil) this.deliver(this.pausedUntil - this.time.now, settle);
      else settle();
      return true;
    });
  }

  /** Leaves a primary that the voters have replaced. */
  hearOfFailover(): void {
    const connection = this.#current?.connection;
    const found = connection && this.group?.find(this);
    if (found === this.group?.latest && found !== connection?.server) connection?.close();
  }

  /** Gives the commit, with the server that acknowledged it. */
  commit(key: number): Promise<[Commit, Server] | undefined> {
    const receipt = `${this.name} ${++this.#writes}`;
    return this.#repeat(async (connection, rule, deadline) => {
      const sending = rule.beginWrite(receipt);
      const wantsStatus = !rule.expectsReplicas;
      const [commit, status] = await connection.call(true, (server) => {
        const { data, term } = server;
        let commit = findCommit(data, (commit) => commit.receipt === receipt);
        if (!commit) {
          const version = Math.max((data.last?.version ?? 0) + 1, Math.round(this.now() * 1000));
          commit = { receipt, key, version, term, parent: data.last };
          server.write({ ...data, last: commit });
        }
        return [commit, wantsStatus ? connection.status() : undefined] as const;
      });
      await rule.confirmWrite(sending, deadline, status);
      return [commit, connection.server];
    });
  }

  /** Gives the database that it saw, and the last commit there to this key. */
  read(key: number): Promise<[Data, Commit?] | undefined> {
    return this.#repeat(async (connection, rule, deadline) => {
      const sending = rule.beginRead();
      const data = await connection.call(true, ({ data }) => data);
      const commit = findCommit(data, (commit) => commit.key === key);
      const version = commit?.version ?? 0;
      if (!rule.allows(sending, version)) await rule.confirmRead(sending, deadline, version);
      return [data, commit];
    });
  }

  async #repeat<Result>(
    attempt: (connection: Connection, rule: InSync, deadline: number) => Promise<Result>,
  ): Promise<Result | undefined> {
    const deadline = this.now() + TRYING_MS;
    for (let tries = 0; this.now() < deadline; tries++) {
      if (tries > 1) await this.sleep(Math.min(2000, 100 * 2 ** tries));
      if (!this.#current?.connection.isOpen || this.#current.rule.isBroken) {
        const last = this.#current?.connection;
        const server = last?.isOpen ? last.server : this.group?.find(this) ?? this.servers[0];
        if (!this.talksTo(server)) continue;
        const connection = last?.isOpen ? last : new Connection(this, server);
        this.#current = { connection, rule: new this.code.InSync(connection, this) };
      }
      try {
        return await attempt(this.#current.connection, this.#current.rule, deadline);
      } catch (error) {
        if (error instanceof TypeError) throw error;
      }
    }
  }
}

function findCommit({ last }: Data, fits: (commit: Commit) => boolean): Commit | undefined {
  while (last && !fits(last)) last = last.parent;
  return last;
}

/** The scripts of lua/in_sync.ts, and real_servers.ts over them. */
class Connection implements Servers {
  isOpen = true;
  readonly hasVoters: boolean;
  readonly #generation: number;
  readonly #time: Timeline;
  #safe?: { history: string; version: number };
  /** Requests arrive in order, and so do replies. */
  #lastArrival = 0;

  constructor(readonly client: Client, readonly server: Server) {
    this.hasVoters = client.group !== undefined;
    this.#generation = server.generation;
    this.#time = client.time;
  }

  close(): void {
    this.isOpen = false;
  }

  call<Reply>(inOrder: boolean, run: (server: Server) => Reply): Promise<Reply> {
    return this.#exchange(inOrder, (server, reply) => reply(run(server)));
  }

  #exchange<Reply>(
    inOrder: boolean,
    run: (server: Server, reply: (value: Reply) => void) => void,
  ): Promise<Reply> {
    const { client, server } = this;
    const time = this.#time;
    return new Promise((resolve, reject) => {
      const silentAt = time.now + SILENCE_MS;
      const fail = (ms: number) =>
        client.deliver(ms, () => {
          this.close();
          reject(FAILED);
        });
      const reply = (value: Reply) => {
        if (!server.reaches(client) || server.isFrozen) return fail(SILENCE_MS);
        if (server.generation !== this.#generation || time.chance(client.lossRate)) return fail(1);
        client.deliver(0.3, () => this.isOpen ? resolve(value) : reject(FAILED));
      };
      const arrive = () => {
        // A frozen server finds the request when it wakes, whether or not the client still waits.
        if (server.isFrozen || client.cutFrom.has(server)) {
          if (time.now < silentAt + SILENCE_MS) time.after(200, arrive);
          if (time.now >= silentAt) fail(0);
        } else if (server.generation !== this.#generation || server.follows) fail(1);
        else if (client.group?.serves(server) === false) fail(1);
        else {
          server.flushLog();
          run(server, reply);
        }
      };
      let arrival = time.now + time.between(0.1, time.chance(0.02) ? 50 : 1);
      if (inOrder) arrival = this.#lastArrival = Math.max(arrival, this.#lastArrival + 0.001);
      time.after(arrival - time.now, arrive);
    });
  }

  status(): Status {
    const { server } = this;
    const { data } = server;
    return {
      history: server.term.id,
      offset: server.offset,
      time: this.#time.now,
      links: server.links(),
      syncs: server.syncs,
      hasBacklog: server.syncs > 0,
      isAlone: !this.hasVoters,
      log: {
        isSyncing: this.#time.now < server.logSyncEndsAt,
        bufferedBytes: Number(server.logged !== data),
        size: server.logSize,
      },
      version: data.last?.version ?? 0,
      safeVersion: data.safeVersion,
      stored: data.stored,
    };
  }

  look(): Promise<Status> {
    return this.call(true, () => this.status());
  }

  probe(_history: string, receipts: string[], replicas: number): Promise<Probe> {
    if (this.client.mayOnlyRead) return this.look().then((status) => ({ status }));
    return this.#exchange(false, (server, reply) => {
      const status = this.status();
      const found = receipts.map((receipt) =>
        findCommit(server.data, (commit) => commit.receipt === receipt) !== undefined
      );
      this.#publish();
      const { offset, term } = server;
      let isAnswered = false;
      const answer = (isOverdue = false) => {
        const links = server.term === term ? server.links() : undefined;
        const acknowledged = links?.filter((link) => link.offset >= offset).length ?? 0;
        if (isAnswered || (acknowledged < replicas && !isOverdue)) return isAnswered;
        reply({ status, found, waited: { acknowledged, links } });
        return isAnswered = true;
      };
      server.waiting.push(answer);
      server.askForAcknowledgements();
      this.#time.after(WAIT_MS, () => {
        answer(true);
        server.waiting = server.waiting.filter((other) => other !== answer);
      });
    });
  }

  store({ history, stored }: Status, set: string): Promise<"stored" | "stale" | "refused"> {
    return this.call(true, (server) => {
      if (this.client.mayOnlyRead) {
        this.#time.log(() => `${this.client.name} keeps ${set} to itself`);
        return "refused";
      }
      if (server.term.id !== history || server.data.stored !== stored) return "stale";
      this.#time.log(() => `${this.client.name} stores ${set}`);
      server.write({ ...server.data, stored: set });
      return "stored";
    });
  }

  survey({ links = [] }: Status, names: string[]): Promise<Survey> {
    const { client, server } = this;
    const group = client.group!;
    const silent = group.hosts.filter((host) => host.isUp && !client.talksTo(host)).length;
    return new Promise((resolve, reject) =>
      this.#time.after(this.#time.between(0.2, 5), () => {
        const survey = group.survey(client.code, client, server, { names, links });
        const patienceMs = silent === group.hosts.length ? 2000 : [1, 50, 550][silent];
        client.deliver(patienceMs, () => this.isOpen ? resolve(survey) : reject(FAILED));
      })
    );
  }

  ask(name: string): Promise<OwnAccount | undefined> {
    const { client } = this;
    const other = client.servers.find((server) => server.name === name);
    const answers = other && client.talksTo(other);
    const account = !answers || !other.follows ? undefined : {
      history: other.term.id,
      offset: other.isLoading ? -1 : other.offset,
      isNew: (other.isLoading || !other.data.last) && !other.isLinked && !other.linkDownSince,
      unlinkedMs: other.isLinked
        ? 0
        : Math.min(3000, this.#time.now - (other.linkDownSince ?? other.startedAt)),
    };
    const ms = answers || !other?.isUp ? 1 : 250;
    return new Promise((resolve) => client.deliver(ms, () => resolve(account)));
  }

  noteSafe(history: string, version: number): void {
    if (!this.#safe && !this.client.mayOnlyRead) {
      this.client.deliver(50, () => this.#safe && this.track(this.call(true, this.#publish)));
    }
    this.#safe = { history, version };
  }

  track(work: Promise<unknown>): void {
    work.catch(() => {});
  }

  readonly #publish = (): void => {
    const { data, term } = this.server;
    const known = this.#safe?.history === term.id ? this.#safe.version : -1;
    this.#safe = undefined;
    this.server.write({ ...data, safeVersion: Math.max(data.safeVersion, known) });
  };
}
