// A data server, after replication.c and aof.c of Valkey 8.
import type { Link } from "../../../../../../redis/replication.ts";
import { Host, type Timeline } from "./timeline.ts";

const REPLICATION_TIMEOUT_MS = 8000;

/** The time from one start or promotion of a primary to the next, which has one replication id. */
export interface Term {
  id: string;
  /** Set once a server that may lose commits has been promoted in its place. */
  isDoomed: boolean;
}

export interface Commit {
  receipt: string;
  key: number;
  version: number;
  term: Term;
  /** The commit before it. */
  parent?: Commit;
  /** Set if a promotion that may lose commits has lost this one. */
  isLost?: boolean;
}

/** A database. A write makes a new one. */
export interface Data {
  last?: Commit;
  stored: string;
  safeVersion: number;
}

export function holds({ last }: Pick<Data, "last">, commit: Commit): boolean {
  while (last && last.version > commit.version) last = last.parent;
  return last === commit;
}

interface Connection {
  primary: Server;
  replica: Server;
  phase: "waiting" | "sending" | "loading" | "streaming";
  phaseEndsAt: number;
  snapshot?: { data: Data; offset: number };
  acknowledged: number;
  heardAt: number;
}

export class Server extends Host {
  /** The primary that it is set to follow. */
  follows?: Server;
  data: Data = { stored: "", safeVersion: -1 };
  logged = this.data;
  logSize = 0;
  logSyncEndsAt = 0;
  term: Term;
  offset = 0;
  syncs = 0;
  /** Raised whenever it closes its clients' connections. */
  generation = 0;
  runId: string;
  startedAt = 0;
  isBarred = false;
  isAnnounced = true;
  /** As with a wrong password: it cannot connect to a primary, and answers everyone else. */
  cannotFollow = false;
  /** Undefined if it has followed nobody since it started. */
  linkDownSince?: number;
  upstream?: Connection;
  downstream: Connection[] = [];
  /** Called when a replica has acknowledged. */
  waiting: (() => boolean)[] = [];
  #previous?: { term: Term; offset: number };
  #terms = 0;
  #ticks = 0;

  constructor(name: string, readonly time: Timeline, readonly syncDelayMs: number) {
    super(name);
    this.term = this.#newTerm();
    this.runId = this.term.id;
  }

  get isLoading(): boolean {
    return this.upstream?.phase === "loading";
  }

  get isLinked(): boolean {
    return this.upstream?.phase === "streaming";
  }

  links(): Link[] {
    return this.downstream.map(({ replica, acknowledged, heardAt }) => ({
      name: replica.name,
      offset: acknowledged,
      lag: Math.floor((this.time.now - heardAt) / 1000),
    }));
  }

  write(data: Data): void {
    this.data = data;
    this.offset++;
    this.flushLog();
  }

  /** While an fsync runs, the log is not written. */
  flushLog(): void {
    if (this.time.now < this.logSyncEndsAt || this.logged === this.data) return;
    this.logged = this.data;
    this.logSize++;
  }

  /** Sends what is new, and has each replica say how far it has come. */
  askForAcknowledgements(): void {
    for (const link of this.downstream) {
      this.time.after(this.time.between(0.2, 3), () => {
        if (this.runs) this.#stream(link, true);
      });
    }
  }

  kill(): void {
    if (!this.isUp) return;
    this.#disconnect();
    this.isUp = this.isFrozen = false;
    this.data = this.logged;
    this.generation++;
  }

  /** A log holds no replication id, so all syncs after a restart are full ones. */
  restart(): void {
    if (this.isUp) return;
    this.isUp = true;
    this.startedAt = this.time.now;
    this.term = { ...this.#newTerm(), isDoomed: this.term.isDoomed };
    this.runId = this.term.id;
    this.#previous = this.linkDownSince = undefined;
    this.offset = this.syncs = this.logSyncEndsAt = 0;
  }

  promote(): void {
    if (!this.follows) return;
    this.#disconnect();
    this.follows = this.linkDownSince = undefined;
    this.#previous = { term: this.term, offset: this.offset };
    this.term = this.#newTerm();
  }

  follow(primary: Server): void {
    if (this.follows === primary) return;
    this.#disconnect();
    this.follows = primary;
    this.#connect();
  }

  dropLink(): void {
    const link = this.upstream;
    if (!link) return;
    if (link.phase === "streaming") this.linkDownSince = this.time.now;
    if (link.phase === "loading") this.#load(link);
    this.upstream = undefined;
    if (!this.cutFrom.has(link.primary)) link.primary.#forget(link);
  }

  /** Five times a second. */
  tick(): void {
    const { time } = this;
    const isSecond = ++this.#ticks % 5 === 0;
    this.flushLog();
    if (isSecond && !this.follows && time.now >= this.logSyncEndsAt) {
      this.logSyncEndsAt = time.now + (time.chance(0.1) ? time.between(50, 400) : 5);
      // The primary's pings move the offset too.
      if (this.downstream.length > 0 && this.#ticks % 50 === 0) this.offset++;
    }
    for (const link of this.downstream) {
      if (time.now - link.heardAt > REPLICATION_TIMEOUT_MS) this.#forget(link);
      else if (link.phase === "streaming") this.#stream(link, isSecond);
      else this.#sync(link);
    }
    const link = this.upstream;
    if (link && !link.primary.downstream.includes(link)) {
      const hasNoticed = !link.primary.cutFrom.has(this) ||
        time.now - link.heardAt > REPLICATION_TIMEOUT_MS;
      if (hasNoticed) this.dropLink();
    } else if (link && time.now - link.heardAt > REPLICATION_TIMEOUT_MS) this.dropLink();
    if (isSecond && !this.upstream) this.#connect();
  }

  #connect(): void {
    const primary = this.follows;
    if (!primary || primary.follows || this.cannotFollow || !this.talksTo(primary)) return;
    const { now } = this.time;
    const previous = primary.#previous;
    const sharesHistory = this.term === primary.term ||
      (this.term === previous?.term && this.offset <= previous.offset);
    // The backlog may be too short.
    const isPartial = sharesHistory && this.time.chance(0.8);
    if (isPartial) this.term = primary.term;
    const phase = isPartial ? "streaming" : "waiting";
    const phaseEndsAt = now + primary.syncDelayMs;
    this.upstream = { primary, replica: this, phase, phaseEndsAt, acknowledged: 0, heardAt: now };
    primary.downstream = [...primary.downstream, this.upstream];
    primary.syncs++;
  }

  /** A replica keeps its old data, and can be elected, until it loads the snapshot. */
  #sync(link: Connection): void {
    const { time } = this;
    const { replica } = link;
    if (replica.upstream !== link || !this.talksTo(replica)) return;
    link.heardAt = time.now;
    if (time.now < link.phaseEndsAt) return;
    link.phaseEndsAt = time.now + time.between(0, time.chance(0.2) ? 2000 : 200);
    if (link.phase === "waiting") {
      link.snapshot = { data: this.data, offset: this.offset };
      link.phase = "sending";
    } else if (link.phase === "sending") link.phase = "loading";
    else {
      replica.#load(link);
      link.phase = "streaming";
      this.time.log(() => `${replica.name} has loaded a snapshot of ${this.name}`);
      this.#acknowledge(link);
    }
  }

  #load({ snapshot, primary }: Connection): void {
    this.data = this.logged = snapshot!.data;
    this.offset = snapshot!.offset;
    // A snapshot that outlives its link leads to a full sync.
    this.term = primary.downstream.includes(this.upstream!) ? primary.term : this.#newTerm();
    this.#previous = undefined;
  }

  #stream(link: Connection, acknowledges: boolean): void {
    const { replica } = link;
    const isOpen = replica.upstream === link && this.downstream.includes(link);
    if (!isOpen || link.phase !== "streaming" || !this.reaches(replica)) return;
    replica.data = replica.logged = this.data;
    replica.offset = this.offset;
    if (acknowledges) this.#acknowledge(link);
  }

  #acknowledge(link: Connection): void {
    const { offset } = link.replica;
    if (!link.replica.reaches(this)) return;
    this.time.after(this.time.between(0.2, 3), () => {
      link.acknowledged = Math.max(link.acknowledged, offset);
      link.heardAt = this.time.now;
      if (this.waiting.length > 0) this.waiting = this.waiting.filter((wake) => !wake());
    });
  }

  #forget(link: Connection): void {
    this.downstream = this.downstream.filter((other) => other !== link);
  }

  #disconnect(): void {
    this.dropLink();
    this.downstream = [];
  }

  #newTerm(): Term {
    return { id: `${this.name}#${++this.#terms}`, isDoomed: false };
  }
}
