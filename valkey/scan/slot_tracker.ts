import { ReplyError } from "iovalkey";
import { backoff } from "../../core/retry.ts";
import { monotonicNow, pause } from "../../core/timers.ts";
import { SLOTS } from "../../redis/slot.ts";
import { ConnectionError } from "../errors.ts";
import type { ClusterNodes, Node } from "./node.ts";
import { type NodeView, viewOf } from "./node_view.ts";

/** Rounds without progress before giving up. Time alone will not do: a slow consumer can use it up. */
const LEAST_ROUNDS = 4;
const TRANSIENT_REPLY = /^(LOADING|CLUSTERDOWN|MASTERDOWN|TRYAGAIN)/;

/** Reads what it can of the slots that a master has, and marks those that it read in full. */
export type Visit<Item> = (master: Node, view: NodeView) => AsyncGenerator<Item[], void>;

/** Keeps track of which slots have been read in full, and visits the masters until all are. */
export class SlotTracker {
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

  /** Marks the slots as read in full, and gives those that were not marked before. */
  markRead(slots: number[]): number[] {
    const newlyRead = slots.filter((slot) => !this.#read[slot]);
    for (const slot of newlyRead) this.#read[slot] = 1;
    return newlyRead;
  }

  /**
   * The pages of every visit. It gives an empty page before each wait, so that the caller's timeout
   * does not fire.
   */
  async *run<Item>(visit: Visit<Item>): AsyncGenerator<Item[], void> {
    const { signal, settleTimeoutMs } = this.nodes.context;
    let [leastUnread, idleRounds, idleSince] = [Infinity, 0, 0];
    for (let isFirst = true;; isFirst = false) {
      const masters = await this.nodes.masters({ refresh: !isFirst });
      this.#lastFailure = undefined;
      yield* inParallel(masters.map((master) => this.#visit(master, visit)));

      const unread = this.#assigned ? this.unreadOf(this.#assigned).length : SLOTS;
      if (unread === 0) return;
      if (unread < leastUnread) {
        [leastUnread, idleRounds, idleSince] = [unread, 0, monotonicNow()];
      } else if (++idleRounds >= LEAST_ROUNDS && monotonicNow() - idleSince > settleTimeoutMs) {
        throw this.#unsettled(unread);
      } else {
        yield [];
        await pause(Math.min(backoff(idleRounds), settleTimeoutMs / LEAST_ROUNDS), signal);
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
      if (!isTransient(error)) throw error;
      this.#lastFailure = error;
    }
  }

  #unsettled(unread: number): Error {
    const cause = this.#lastFailure;
    const slots = unread === 1 ? "1 slot" : `${unread} slots`;
    return new ConnectionError(
      `The cluster did not settle in ${
        this.nodes.context.settleTimeoutMs / 1000
      } s, so keys may be missing: ` +
        `${slots} kept moving or had no working master. ${cause?.message ?? ""}`.trim(),
      { cause },
    );
  }
}

/** Whether a node's error is one that a restart or a failover explains. */
export function isTransient(error: unknown): error is Error {
  return error instanceof ConnectionError ||
    error instanceof ReplyError && TRANSIENT_REPLY.test((error as Error).message);
}

async function* inParallel<Page>(sources: AsyncIterator<Page, void>[]): AsyncGenerator<Page, void> {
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
