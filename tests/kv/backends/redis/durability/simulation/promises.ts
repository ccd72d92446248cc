// Checks the promises against what the servers really hold. It knows nothing of the rule.
import type { Group } from "./group.ts";
import { type Commit, type Data, holds, type Server } from "./server.ts";
import type { Timeline } from "./timeline.ts";

export class Promises {
  /** The first promise that was broken. */
  violation?: string;
  readonly acknowledged: Commit[] = [];
  /** The servers whose promotion may lose commits: given up as down, barred, or not caught up. */
  readonly excused = new Set<Server>();
  /** How many promotions there were of a server that was not excused, and of one that was. */
  readonly promotions = { safe: 0, excused: 0 };
  /** In order. A server that is chosen may be a primary already. */
  readonly #promoted: Server[] = [];
  readonly #chosen: Server[] = [];
  #group?: Group;

  constructor(readonly time: Timeline, readonly servers: Server[]) {}

  broken(violation: string): void {
    this.violation ??= violation;
    this.time.log(() => `VIOLATION: ${violation}`);
  }

  tick(group: Group): void {
    const { latest } = this.#group = group;
    for (const server of this.servers) {
      const link = server.upstream;
      const hasCaughtUp = server === latest ||
        (link?.primary === latest && link.acknowledged > 0 && link.acknowledged === latest.offset &&
          latest.downstream.includes(link));
      if (isExcusedNow(server, group)) this.excused.add(server);
      else if (hasCaughtUp) this.excused.delete(server);
      // A majority that never heard of a planned promotion may give that server up as down.
      if (server.follows || !group.disowns(server)) continue;
      for (const other of this.servers) {
        const isOlder = [this.#promoted, this.#chosen].some((order) =>
          order.lastIndexOf(other) < order.lastIndexOf(server)
        );
        if (!other.follows && isOlder) doom(other, server);
      }
    }
  }

  onPromotion(server: Server): void {
    const isExcused = this.#isExcused(server);
    this.time.log(() => `${server.name} is promoted${isExcused ? ", and may lose commits" : ""}`);
    this.#chosen.push(server);
    if (server.follows) this.#promoted.push(server);
    this.promotions[isExcused ? "excused" : "safe"]++;
    if (!isExcused) return;
    for (const other of this.servers) if (other !== server) doom(other, server);
    for (const commit of this.acknowledged) commit.isLost ||= !holds(server.data, commit);
  }

  onAcknowledged(commit: Commit, by: Server): void {
    this.acknowledged.push(commit);
    this.#mustSurvive(commit, `${commit.receipt}, which ${by.name} acknowledged`);
  }

  /** Call it as a read begins, and what it gives as that ends. */
  onRead(key: number): (data: Pick<Data, "last">, shown?: Commit) => void {
    const before = this.acknowledged.filter((commit) => commit.key === key).slice(-3);
    return (data, shown) => {
      const missed = before.find((commit) => !mayBeLost(commit) && !holds(data, commit));
      if (missed) this.broken(`A call missed ${missed.receipt}, which was acknowledged`);
      // A lone server promises its log to commits only.
      if (shown && this.servers.length > 1) {
        this.#mustSurvive(shown, `${shown.receipt}, which a read showed`);
      }
    };
  }

  onEnd(primary: Server): void {
    const lost = this.acknowledged.find((one) => !mayBeLost(one) && !holds(primary.data, one));
    if (lost) this.broken(`${lost.receipt} was acknowledged, and is lost`);
  }

  /** Any of the servers could be killed and restarted now, or promoted. */
  #mustSurvive(commit: Commit, what: string): void {
    if (mayBeLost(commit)) return;
    const lacking = this.servers.find((server) =>
      !holds(server.logged, commit) && !this.#isExcused(server)
    );
    if (lacking) this.broken(`${lacking.name} lacks ${what}`);
  }

  #isExcused(server: Server): boolean {
    return this.excused.has(server) ||
      (this.#group !== undefined && isExcusedNow(server, this.#group));
  }
}

function isExcusedNow(server: Server, group: Group): boolean {
  // One that has no data, or drops it, for its first snapshot since a restart is like a new one.
  const startsAnew = server.follows && !server.isLinked && server.linkDownSince === undefined &&
    (server.isLoading || !server.data.last);
  return server.isBarred || startsAnew || group.disowns(server);
}

/** What `loser` has or will get, and `winner` lacks, may be lost. */
function doom(loser: Server, winner: Server): void {
  loser.term.isDoomed = true;
  for (let { last } = loser.data; last && !holds(winner.data, last); last = last.parent) {
    last.isLost = true;
  }
}

function mayBeLost({ isLost, term }: Commit): boolean {
  return isLost || term.isDoomed;
}
