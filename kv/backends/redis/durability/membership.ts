// Who is in the in-sync set: clauses 2 and 3 of the rule in in_sync.ts.
import type { Link, Standing, Survey } from "../../../../redis/replication.ts";
import type { Clock, Servers, Status } from "./servers.ts";

/** For this long after a primary was confirmed, no successor can acknowledge a commit. */
export const LEASE_MS = 1000;
/** For how long a member must be called down. With voters, it is a lease and a margin. */
const PATIENCE_MS = { voters: LEASE_MS + 100, address: 5000 };
/** A replica acknowledges at least once in this time. */
const SETTLE_MS = 1500;
/** Behind one address nobody says that a replica has gone for good, so this time stands for it. */
const FORGET_MS = 600_000;

/** The servers beside the primary, by name, as the database stores them. */
export interface InSyncSet {
  members: string[];
  /** Those that could be elected, but are down, have not caught up, or need an operator for it. */
  outside: string[];
  barred: string[];
  /** The primary that it was made for. */
  primary: string;
  history: string;
  epoch: number;
  /** The primary's offset and time when a member last left. */
  leftAt: { offset: number; time: number };
  /** What `stampOf` gave at the review. */
  stamp: string;
}

type Place = "member" | "outside" | "catching up" | "barred";

/** What a review knows of a server that is no member. */
interface Candidate extends Pick<InSyncSet, "leftAt"> {
  /** All the servers of the review. */
  names: Set<string>;
  isUp: boolean;
  isSuspect: boolean;
  wasOutside: boolean;
  mayHaveCaughtUp: boolean;
}

const NO_SET: InSyncSet = {
  members: [],
  outside: [],
  barred: [],
  primary: "",
  history: "none",
  epoch: 0,
  leftAt: { offset: 0, time: 0 },
  stamp: "",
};

/**
 * Changes whenever a replica may have caught up, even while no client was looking: when a sync has
 * ended, and when the link of a member that left has passed the point where it was left.
 */
function stampOf({ links = [], syncs }: Status, { leftAt }: Pick<InSyncSet, "leftAt">): string {
  let stamp = "";
  for (const { name, offset, isMainChannel } of links) {
    if (offset > 0) stamp += ` ${name}${offset < leftAt.offset ? "-" : "+"}`;
    // Each channel of a dual-channel sync counts as a sync, and the other one closes early.
    else if (isMainChannel) syncs -= 2;
    else if (!links.some((other) => other.isMainChannel && other.name === name)) syncs--;
  }
  return `${syncs}${stamp}`;
}

/** A replica's link, unless that is in a full sync. An older link of its may linger before it. */
export function syncedLink(links: Link[] | undefined, name: string): Link | undefined {
  const link = links?.findLast((link) => link.name === name);
  return link?.offset ? link : undefined;
}

/** Reads the in-sync set of one database on one primary, and brings it up to date. */
export class Membership {
  /** When a majority of the voters was last asked, and named this primary. */
  confirmedAt = -Infinity;
  /** When the last review ended, well or not. */
  reviewedAt = -Infinity;
  /** The review that is under way. It never rejects. */
  reviewing?: Promise<unknown>;
  readonly #servers: Servers;
  readonly #clock: Clock;
  /**
   * The set that goes with one stored text. It differs from that after a review that could not be
   * stored, and expires if that review could not see everything.
   */
  #known = { stored: "", set: NO_SET, until: Infinity };
  /** Offsets that were safe. A healthy replica has acknowledged `settled`, which is older. */
  readonly #safeOffsets = { latest: 0, settled: 0, next: 0, nextAt: -Infinity };
  /** When the newest state was taken that this set has made safe. */
  #safeAt = -Infinity;
  /** For each member, the end of the first of the surveys in a row that called it down. */
  #downSince = new Map<string, number>();

  constructor(servers: Servers, clock: Clock) {
    this.#servers = servers;
    this.#clock = clock;
  }

  /** The set, unless something has happened since its review that could add a member. */
  reviewed(status: Status): InSyncSet | undefined {
    if (status.isAlone) return NO_SET;
    const set = this.#setOf(status);
    const isSame = set.history === status.history && set.stamp === stampOf(status, set);
    return isSame && this.#clock.now() < this.#known.until ? set : undefined;
  }

  /** A server that lacks an offset which was safe without it has not caught up. */
  noteSafe(offset: number, takenAt: number): void {
    this.#safeAt = Math.max(this.#safeAt, takenAt);
    const offsets = this.#safeOffsets;
    const now = this.#clock.now();
    offsets.latest = Math.max(offsets.latest, offset);
    if (now - offsets.nextAt < SETTLE_MS) return;
    Object.assign(offsets, { settled: offsets.next, next: offset, nextAt: now });
  }

  /** Whether only a member could be elected. */
  isComplete({ outside }: InSyncSet, { links = [], hasBacklog }: Status): boolean {
    // Behind one address, the backlog may be the only trace of a replica that no client saw.
    const isUnsure = this.#servers.hasVoters
      ? links.some(({ offset }) => offset === 0)
      : hasBacklog && links.length === 0;
    return outside.length === 0 && !isUnsure;
  }

  /** Whether the set could go out of date with no sign on the primary. */
  needsWatching({ outside, barred }: InSyncSet): boolean {
    return outside.length > 0 || barred.length > 0 || this.#known.until < Infinity;
  }

  /** Asks the voters, and gives the set for `status`. `late` are the members that hold things up. */
  async review(status: Status, late: string[]): Promise<InSyncSet | undefined> {
    while (this.reviewing) await this.reviewing;
    const review = this.#review(status, late);
    this.reviewing = review.catch(() => {}).then(() => {
      this.reviewedAt = this.#clock.now();
      this.reviewing = undefined;
    });
    return await review;
  }

  #setOf({ stored }: Status): InSyncSet {
    if (stored !== this.#known.stored) {
      this.#known = { stored, set: stored ? JSON.parse(stored) : NO_SET, until: Infinity };
    }
    return this.#known.set;
  }

  async #review(status: Status, late: string[]): Promise<InSyncSet | undefined> {
    const { hasVoters } = this.#servers;
    const hasChanged = !this.reviewed(status) || this.#known.until < Infinity;
    let old = this.#setOf(status);
    if (!hasVoters && old.history !== status.history) old = NO_SET;
    const isForgotten = !hasVoters && status.time - old.leftAt.time > FORGET_MS;
    const known = [...old.members, ...isForgotten ? [] : old.outside, ...old.barred];
    const askedAt = this.#clock.now();
    const survey = await this.#servers.survey(
      status,
      old.primary ? [...known, old.primary] : known,
    );
    const { primary, epoch, views, voters } = survey;
    const isNewTerm = old.history !== status.history || old.epoch !== epoch;
    const hasLookedAway = askedAt - this.reviewedAt > LEASE_MS;
    if (isNewTerm || hasLookedAway || views.length === 0) this.#downSince.clear();
    if (views.length === 0) return;
    const hasMajority = views.length > voters / 2;

    const members = isNewTerm && old.primary ? [...old.members, old.primary] : old.members;
    const names = new Set([...members, ...known, ...views.flatMap((view) => [...view.keys()])]);
    names.delete(primary);
    const standings = new Map([...names].sort().map((name) => [name, standingOf(name, survey)]));
    const leaving = this.#downForLong(members, standings, survey, askedAt)
      .filter((name) => late.includes(name));
    let leftAt = old.history === status.history ? old.leftAt : NO_SET.leftAt;
    // A server that the set does not know may be a missing member under another name. If it has no
    // link, it may also have followed an earlier primary.
    const missesOne = leaving.length > 0 || members.some((name) => standings.get(name) === "gone");

    const places = await Promise.all([...standings].map(([name, standing]) => {
      const stays = members.includes(name) && !leaving.includes(name);
      if (standing === "barred" && (hasMajority || !stays)) return "barred";
      if (standing === "foreign") return undefined;
      if (stays) return "member";
      if (standing === "gone") return undefined;
      if (members.includes(name)) return "outside";
      // The old primary may be among them, so under a new one even those that are down join first.
      const isSuspect = isNewTerm && hasVoters;
      const mayHaveCaughtUp = hasChanged || isNewTerm || old.barred.includes(name) ||
        (!known.includes(name) && (missesOne || !status.links?.some((link) => link.name === name)));
      const [isUp, wasOutside] = [standing === "up", !isNewTerm && old.outside.includes(name)];
      return this.#admit(name, status, {
        names,
        leftAt,
        isUp,
        isSuspect,
        wasOutside,
        mayHaveCaughtUp,
      });
    }));
    const namesIn = (...some: Place[]) =>
      [...standings.keys()].filter((_, at) => some.includes(places[at]!));
    if (leaving.length > 0) leftAt = { offset: status.offset, time: status.time };
    const set: InSyncSet = {
      members: namesIn("member"),
      outside: namesIn("outside", "catching up").concat(
        survey.mayElectBarred ? namesIn("barred") : [],
      ),
      barred: namesIn("barred"),
      primary,
      history: status.history,
      epoch,
      leftAt,
      // No sign on the primary would say when one has caught up, so every round must look.
      stamp: places.includes("catching up") ? "" : stampOf(status, { leftAt }),
    };

    // What a minority knows, or a client that cannot see the links, is not passed on to others.
    const isWhole = hasMajority && status.links !== undefined;
    const text = JSON.stringify(set);
    if (isWhole && text !== status.stored && await this.#servers.store(status, text) === "stale") {
      return;
    }
    const until = isWhole || !hasChanged ? Infinity : this.#clock.now() + 2 * LEASE_MS;
    this.#known = { stored: status.stored, set, until };
    if (hasMajority) this.confirmedAt = askedAt;
    return set;
  }

  /** Whether a server that is no member joins. In doubt it does, since waiting for it loses nothing. */
  async #admit(name: string, status: Status, candidate: Candidate): Promise<Place> {
    const { names, leftAt, isUp, isSuspect, wasOutside, mayHaveCaughtUp } = candidate;
    const { latest, settled } = this.#safeOffsets;
    const ask = () => this.#servers.ask(name);
    const link = syncedLink(status.links, name);
    if (link) {
      if (isSuspect || link.offset >= Math.max(latest, leftAt.offset)) return "member";
      if (link.offset < leftAt.offset) return "outside";
      if (link.offset < settled) return "catching up";
      // Unless it is asked to, a replica acknowledges only once a second.
      const own = await ask();
      return own?.history === status.history && own.offset < latest ? "catching up" : "member";
    }
    // It has no link, or one under another name, or is in a full sync.
    if (!mayHaveCaughtUp) return "outside";
    const hasStrangeLink = status.links?.some((link) => link.offset > 0 && !names.has(link.name));
    const own = isUp || hasStrangeLink ? await ask() : undefined;
    // It was outside a moment ago, and has had no link since.
    const isAsBefore = wasOutside && this.#clock.now() - this.#safeAt < (own?.unlinkedMs ?? 0);
    if (own?.isNew || isAsBefore) return "outside";
    const isFollowing = own?.history === status.history && own.offset >= leftAt.offset;
    return isFollowing || isUp || isSuspect ? "member" : "outside";
  }

  /** The members that this survey calls down, as did all since one that ended long enough ago. */
  #downForLong(
    members: string[],
    standings: Map<string, Standing | "gone">,
    { isFailingOver }: Survey,
    askedAt: number,
  ): string[] {
    const down = members.filter((name) =>
      !isFailingOver && ["down", "gone"].includes(standings.get(name)!)
    );
    const now = this.#clock.now();
    this.#downSince = new Map(down.map((name) => [name, this.#downSince.get(name) ?? now]));
    const patienceMs = PATIENCE_MS[this.#servers.hasVoters ? "voters" : "address"];
    return down.filter((name) => askedAt - this.#downSince.get(name)! >= patienceMs);
  }
}

/** What the voters agree on. "gone" is for a server that they do not know, and so cannot elect. */
function standingOf(name: string, { views, voters }: Survey): Standing | "gone" {
  const count = (standing: Standing) => views.filter((view) => view.get(name) === standing).length;
  const isMajority = (votes: number) => votes > voters / 2;
  if (isMajority(count("down"))) return "down";
  if (count("up") > 0) return "up";
  if (count("barred") > 0) return "barred";
  if (!isMajority(views.length)) return "up";
  if (count("foreign") === views.length) return "foreign";
  return count("down") > 0 ? "down" : "gone";
}
