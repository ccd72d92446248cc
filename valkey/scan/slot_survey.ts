import { ReplyError } from "iovalkey";
import { backoff } from "../../core/backoff.ts";
import { pause } from "../../core/pause.ts";
import { ConnectionError } from "../errors.ts";
import type { ClusterNodes, Node } from "./node.ts";
import { type NodeView, SLOTS, viewOf } from "./node_view.ts";

/** A slow consumer can use up the time limit in one round, which says nothing about the cluster. */
const LEAST_ROUNDS = 4;
const PASSING_REPLY = /^(LOADING|CLUSTERDOWN|MASTERDOWN|TRYAGAIN)/;

/** Reads what it can of the slots that a master has, and ticks off those that it read in full. */
export type Visit<Item> = (master: Node, view: NodeView) => AsyncGenerator<Item[], void>;

/** Keeps track of which slots have been read in full, and goes round the masters until all are. */
export class SlotSurvey {
  readonly nodes: ClusterNodes;
  readonly #read = new Uint8Array(SLOTS);
  #assigned?: Uint8Array;
  #lastFailure?: Error;

  constructor(nodes: ClusterNodes) {
    this.nodes = nodes;
  }

  /** Those of the slots marked in `slots` that are still to be read. */
  unreadOf(slots: Uint8Array): number[] {
    const unread = [];
    for (let slot = 0; slot < SLOTS; slot++) {
      if (slots[slot] && !this.#read[slot]) unread.push(slot);
    }
    return unread;
  }

  isRead(slot: number): boolean {
    return this.#read[slot] === 1;
  }

  /** Notes that the slots were read in full, and gives those for which that is news. */
  tickOff(slots: number[]): number[] {
    const news = slots.filter((slot) => !this.#read[slot]);
    for (const slot of news) this.#read[slot] = 1;
    return news;
  }

  /** The pages of every visit. It gives an empty page before it waits, as a sign of life. */
  async *run<Item>(visit: Visit<Item>): AsyncGenerator<Item[], void> {
    const { signal, patienceMs } = this.nodes.terms;
    let [leastUnread, idleRounds, idleSince] = [Infinity, 0, 0];
    for (let isFirst = true;; isFirst = false) {
      const masters = await this.nodes.masters({ refresh: !isFirst });
      this.#lastFailure = undefined;
      yield* sideBySide(masters.map((master) => this.#visit(master, visit)));

      const unread = this.#assigned ? this.unreadOf(this.#assigned).length : SLOTS;
      if (unread === 0) return;
      if (unread < leastUnread) {
        [leastUnread, idleRounds, idleSince] = [unread, 0, performance.now()];
      } else if (++idleRounds >= LEAST_ROUNDS && performance.now() - idleSince > patienceMs) {
        throw this.#unsettled(unread);
      } else {
        yield [];
        await pause(Math.min(backoff(idleRounds), patienceMs / LEAST_ROUNDS), signal);
      }
    }
  }

  async *#visit<Item>(master: Node, visit: Visit<Item>): AsyncGenerator<Item[], void> {
    try {
      const view = await viewOf(master);
      if (!view) return;
      this.#assigned ??= new Uint8Array(SLOTS);
      for (const [first, last] of view.assigned) this.#assigned.fill(1, first, last + 1);
      yield* visit(master, view);
    } catch (error) {
      if (!mayPass(error)) throw error;
      this.#lastFailure = error;
    }
  }

  #unsettled(unread: number): Error {
    const cause = this.#lastFailure;
    const slots = unread === 1 ? "1 slot" : `${unread} slots`;
    return new ConnectionError(
      `The cluster did not settle in ${
        this.nodes.terms.patienceMs / 1000
      } s, so keys may be missing: ` +
        `${slots} kept moving or had no working master. ${cause?.message ?? ""}`.trim(),
      { cause },
    );
  }
}

/** Whether a node's error is one that a restart or a failover explains. */
export function mayPass(error: unknown): error is Error {
  return error instanceof ConnectionError ||
    error instanceof ReplyError && PASSING_REPLY.test((error as Error).message);
}

async function* sideBySide<Page>(sources: AsyncIterator<Page, void>[]): AsyncGenerator<Page, void> {
  const askAll = () => {
    const pages = Promise.all(sources.map((source) => source.next()));
    // It is awaited only after the caller has dealt with the pages before.
    pages.catch(() => {});
    return pages;
  };
  for (let ahead = askAll(); sources.length > 0;) {
    const pages = await ahead;
    sources = sources.filter((_, index) => !pages[index].done);
    ahead = askAll();
    for (const page of pages) if (!page.done) yield page.value;
  }
}
