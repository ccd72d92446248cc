// The rule for commits and reads. docs/internals/redis-engine.md says why it is safe.
//
// 1. A state is safe once the primary has written it to its log, and every member of the in-sync
//    set has acknowledged it, by name.
// 2. Whenever a server may have caught up, it joins the set before anything more is called safe.
// 3. A member leaves when its settings bar its election, or when a majority of the voters has named
//    this primary and called that member down, for longer than a lease.
// 4. The primary has a lease for a second after a majority of the voters has named it, or, while
//    only a member could be elected, after a write that every member then acknowledged.
// 5. A commit or a read is answered only if it began within a lease, and what it wrote or saw is
//    safe.
import { type InSyncSet, LEASE_MS, Membership, syncedLink } from "./membership.ts";
import type { Clock, Probe, Servers, Status } from "./servers.ts";

/** A member that takes this long to acknowledge is asked about. */
const LATE_MS = 100;
/** A read of a handle that was closed waits no longer than this. */
const CLOSING_MS = 300;
const MOST_MARKS = 100;

/** A state of the primary, which holds all that the primary had done when it was taken. */
interface Mark {
  status: Status;
  /** The time before the status was asked for. */
  takenAt: number;
  /** Marks are numbered in order. */
  number: number;
  isLogged: boolean;
}

/** One exchange with the primary, which all who wait at the time share. */
interface Round {
  receipts: string[];
  done: Promise<{ mark: Mark; found?: boolean[] }>;
}

/** The moment just before a write or a read was sent. */
export interface Sending {
  at: number;
  /** Gives a mark that holds the write, unless the probe overtook it. */
  early?: Promise<Mark | undefined>;
}

/**
 * Applies the rule to one database, for one connection to one history of its primary. Make it
 * before sending what it is to confirm.
 */
export class InSync {
  /** Once it is set, a new one is needed. */
  isBroken = false;
  /** No commit up to this version can be undone. */
  safeVersion = -1;
  /** Whether the server has no replica, as of the last look. */
  isAlone = false;
  /** The first round, which ties this to a history and puts the replicas on record. */
  readonly started: Promise<unknown>;
  readonly #servers: Servers;
  readonly #clock: Clock;
  readonly #membership: Membership;
  #history?: string;
  /** How many replicas a probe should wait for. */
  #replicas = 0;
  /** The marks that are not safe yet, from the oldest. */
  #marks: Mark[] = [];
  #marksTaken = 0;
  #safeNumber = 0;
  #acknowledgedAt = -Infinity;
  #running?: Promise<unknown>;
  #next?: Round;
  /** When the first and the last of the rounds in a row ended that made no mark safe. */
  #stall?: { since: number; until: number };
  /** What the last round lacked, for an error's message. */
  #obstacle = "the primary has not answered";

  constructor(servers: Servers, clock: Clock) {
    this.#servers = servers;
    this.#clock = clock;
    this.#membership = new Membership(servers, clock);
    this.started = this.#start([]);
  }

  /** Whether a write has replicas to wait for, and so has no use for a status of its own. */
  get expectsReplicas(): boolean {
    return this.#replicas > 0;
  }

  /** Call it as a write is sent. With its `receipt`, the wait for replicas starts along with it. */
  beginWrite(receipt?: string): Sending {
    const at = this.#clock.now();
    if (!receipt || !this.expectsReplicas) return { at };
    const { receipts, done } = this.#nextRound();
    const place = receipts.push(receipt) - 1;
    const early = done.then(
      ({ mark, found }) => found?.[place] ? mark : undefined,
      () => undefined,
    );
    return { at, early };
  }

  /** Call it once the write's reply is there. `status` is from the end of its own script. */
  async confirmWrite({ at, early }: Sending, deadline: number, status?: Status): Promise<void> {
    if (this.#history === undefined) await this.started;
    if (status && this.#isSafeAlone(status, at)) return;
    const mark = await early ?? (await this.#nextRound().done).mark;
    await this.#until(() => mark.number <= this.#safeNumber, deadline);
  }

  /** Call it as a read is sent. A lease that is about to end is renewed meanwhile. */
  beginRead(): Sending {
    const at = this.#clock.now();
    this.#renewIfDue(at);
    return { at };
  }

  /** Whether a read that depends on the commits up to `version` may be answered. */
  allows({ at }: Sending, version: number): boolean {
    return !this.isBroken && this.#hasLease(at) && (this.isAlone || version <= this.safeVersion);
  }

  /** Call it once the read's reply is there. Without a version, it waits for every commit. */
  async confirmRead(
    sending: Sending,
    deadline: number,
    version?: number,
    stop?: AbortSignal,
  ): Promise<void> {
    if (this.#history === undefined) await this.started;
    if (version !== undefined) {
      // Infinity is for a read that does not know its version, and so can pass only while alone.
      const mustAsk = () => version === Infinity && !this.isAlone;
      await this.#until(() => mustAsk() || this.allows(sending, version), deadline, stop);
      if (!mustAsk()) return;
    }
    const { status } = (await this.#nextRound().done).mark;
    await this.#until(
      () => this.#hasLease(sending.at) && status.version <= this.safeVersion,
      deadline,
      stop,
    );
  }

  async #until(isDone: () => boolean, deadline: number, stop?: AbortSignal): Promise<void> {
    while (!isDone()) {
      const now = this.#clock.now();
      const isGivenUp = stop?.aborted && this.#stalledMs(now) >= CLOSING_MS;
      if (now >= deadline || isGivenUp) throw new Error(this.#obstacle);
      await (this.#running ?? this.#nextRound().done);
    }
  }

  /** For how long rounds have followed each other in vain, up to now. */
  #stalledMs(now: number): number {
    const stall = this.#stall;
    return stall && now - stall.until < 2 * LATE_MS ? stall.until - stall.since : 0;
  }

  #hasLease(at: number): boolean {
    return at < this.#leaseEnd;
  }

  get #leaseEnd(): number {
    return Math.max(this.#acknowledgedAt, this.#membership.confirmedAt) + LEASE_MS;
  }

  #renewIfDue(now: number): void {
    if (!this.#hasLease(now + LEASE_MS / 2) && !this.#running) this.#nextRound();
  }

  /** With no other member, a write's own status can show that it is safe. */
  #isSafeAlone(status: Status, sentAt: number): boolean {
    this.#note(status);
    const set = this.#membership.reviewed(status);
    if (!set || set.members.length > 0 || status.log.isSyncing || this.#isOverdue(set)) {
      return false;
    }
    if (this.#membership.isComplete(set, status)) this.#noteAcknowledged(sentAt);
    if (!this.#hasLease(sentAt)) return false;
    this.#watch(status, set, []);
    this.#noteSafe(status, sentAt);
    return true;
  }

  /** A round that starts after this call. */
  #nextRound(): Round {
    if (this.#next) return this.#next;
    const receipts: string[] = [];
    const done = (async () => {
      // The other calls of this tick join in.
      await this.#running?.catch(() => {});
      // Some rounds do not block on the server, such as those that wait for its log.
      const stalledMs = this.#stalledMs(this.#clock.now());
      if (stalledMs >= 4) await this.#clock.sleep(Math.min(stalledMs / 4, LATE_MS));
      this.#next = undefined;
      return await this.#start(receipts);
    })();
    this.#servers.track(done);
    return this.#next = { receipts, done };
  }

  #start(receipts: string[]): Round["done"] {
    const done = this.#run(receipts).catch((error) => {
      // Without the first status, nothing ties the calls so far to a history.
      this.isBroken ||= this.#history === undefined;
      throw error;
    }).finally(() => this.#running = undefined);
    this.#servers.track(done);
    return this.#running = done;
  }

  async #run(receipts: string[]): Round["done"] {
    if (this.isBroken) throw new Error("the primary has changed");
    const takenAt = this.#clock.now();
    const waits = this.expectsReplicas;
    const probe: Probe = waits
      ? await this.#servers.probe(this.#history!, receipts, this.#replicas)
      : { status: await this.#servers.look() };
    const { status, found } = probe;
    this.#note(status);
    const { isSyncing, bufferedBytes } = status.log;
    const isLogged = !isSyncing || bufferedBytes === 0;
    const mark = { status, takenAt, number: ++this.#marksTaken, isLogged };
    if (this.#marks.push(mark) > MOST_MARKS) this.#marks.splice(1, 1);
    // While it syncs its log, a server answers before it writes there. It then writes all at once.
    for (const old of this.#marks) {
      old.isLogged ||= isLogged || old.status.log.size !== status.log.size;
    }

    const safeNumber = this.#safeNumber;
    let set = this.#membership.reviewed(status);
    if (!set || this.#isOverdue(set)) set = await this.#membership.review(status, []) ?? set;
    if (set) {
      const linked = status.links?.filter(({ offset }) => offset > 0).length ?? Infinity;
      this.#replicas = Math.min(set.members.length, Math.max(1, linked));
      if (waits || set.members.length === 0) await this.#advance(probe, set, takenAt);
    } else this.#obstacle = "the sentinels or the cluster have not confirmed this primary";
    const now = this.#clock.now();
    const since = this.#stall && takenAt - this.#stall.until < 2 * LATE_MS
      ? this.#stall.since
      : now;
    this.#stall = this.#safeNumber > safeNumber ? undefined : { since, until: now };
    return { mark, found };
  }

  /** Renews the lease, and finds the marks that have become safe. */
  async #advance(probe: Probe, set: InSyncSet, takenAt: number): Promise<void> {
    const { status } = probe;
    const offsets = await Promise.all(set.members.map((name) => this.#offsetOf(name, probe, set)));
    const reached = Math.min(...offsets);
    const passed = this.#marks.findLast((mark) => reached > mark.status.offset);
    if (passed && this.#membership.isComplete(set, status)) this.#noteAcknowledged(passed.takenAt);

    const now = this.#clock.now();
    const due = this.#marks.findLast((mark) => now - mark.takenAt >= LATE_MS);
    const late = set.members.filter((_, at) => due && offsets[at] < due.status.offset);
    this.#obstacle = late.length > 0
      ? `the in-sync replica ${late.join(" and ")} has not acknowledged the last commits`
      : "the server has not written the last commits to its log";
    if (this.#hasLease(takenAt)) this.#watch(status, set, late);
    else {
      const reviewed = await this.#membership.review(status, late);
      if (!this.#hasLease(takenAt)) {
        this.#obstacle = "no majority of the sentinels or primaries has confirmed this primary";
      }
      if (reviewed?.members.some((name) => !set.members.includes(name))) return;
    }

    const isSafe = ({ status, isLogged, takenAt }: Mark) =>
      status.offset <= reached && isLogged && this.#hasLease(takenAt);
    const safe = this.#marks.findLast(isSafe);
    if (!safe) return;
    this.#marks = this.#marks.filter(({ number }) => number > safe.number);
    this.#safeNumber = safe.number;
    this.#noteSafe(safe.status, safe.takenAt);
  }

  /** How much of the history a member is known to have. */
  async #offsetOf(name: string, { status, waited }: Probe, set: InSyncSet): Promise<number> {
    const links = waited?.links ?? status.links;
    if (!links) {
      // Every offset is 0 to a user who may not see the links, and who can at best count them.
      if (waited) return waited.acknowledged >= set.members.length ? 1 : -1;
      return status.writerVouches && status.safeVersion < status.version ? -1 : 0;
    }
    const offset = syncedLink(links, name)?.offset ?? -1;
    // The primary may know it by another name than the voters do.
    const mayKnowMore = waited ? offset < 0 && waited.acknowledged > 0 : offset < status.offset;
    const own = mayKnowMore ? await this.#servers.ask(name) : undefined;
    return own?.history === status.history ? Math.max(offset, own.offset) : offset;
  }

  /** A barred server may have been let stand for election since the last review. */
  #isOverdue({ barred }: InSyncSet): boolean {
    const { reviewing, reviewedAt } = this.#membership;
    return barred.length > 0 && !reviewing && this.#clock.now() - reviewedAt > LEASE_MS;
  }

  /** Starts a review that nothing waits for, if one is due. */
  #watch(status: Status, set: InSyncSet, late: string[]): void {
    const membership = this.#membership;
    const now = this.#clock.now();
    const isUrgent = late.length > 0 || !this.#hasLease(now + LEASE_MS / 2);
    const restMs = isUrgent ? LATE_MS : membership.needsWatching(set) ? LEASE_MS : Infinity;
    if (membership.reviewing || now - membership.reviewedAt <= restMs) return;
    this.#servers.track(membership.review(status, late));
  }

  #note({ history, safeVersion, isAlone }: Status): void {
    this.#history ??= history;
    this.isBroken ||= history !== this.#history;
    if (this.isBroken) throw new Error("the primary has changed");
    this.safeVersion = Math.max(this.safeVersion, safeVersion);
    this.isAlone = isAlone;
  }

  #noteAcknowledged(at: number): void {
    this.#acknowledgedAt = Math.max(this.#acknowledgedAt, at);
  }

  #noteSafe({ history, offset, version, isAlone }: Status, takenAt: number): void {
    this.#membership.noteSafe(offset, takenAt);
    if (version <= this.safeVersion) return;
    this.safeVersion = version;
    if (!isAlone) this.#servers.noteSafe(history, version);
  }
}
