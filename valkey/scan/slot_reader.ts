import type { Buffer } from "node:buffer";
import { globMatcher } from "../../redis/selection.ts";
import { slotOf } from "../../redis/slot.ts";
import { type Node, type ScanFilter, scanNode } from "./node.ts";
import { heldThroughout, type NodeView, viewOf } from "./node_view.ts";
import type { SlotTracker } from "./slot_tracker.ts";

/** A slot is listed in one reply, so one with more keys than this would stall the server. */
const MOST_LISTED_KEYS = 100_000;
/** Few enough that the server likely runs them, and the two `viewOf` around them, with no move between. */
export const SLOTS_AT_ONCE = 200;
const KEYS_AT_ONCE = 10_000;
const ALL_KEYS = 2 ** 31 - 1;

type Pages = AsyncGenerator<Buffer[], void>;

/** The three ways to read the key names of slots. Each marks the slots that it has read in full. */
export class SlotReader {
  readonly #tracker: SlotTracker;
  readonly #filter: ScanFilter;
  readonly #matches: (name: Buffer) => boolean;

  constructor(tracker: SlotTracker, filter: ScanFilter) {
    this.#tracker = tracker;
    this.#filter = filter;
    this.#matches = globMatcher(filter.glob);
  }

  /** By SCAN, which is the cheapest for most of a node, but takes long enough for slots to move. */
  async *scan(
    master: Node,
    slots: number[],
    before: NodeView,
    { filterBySlot }: { filterBySlot: boolean },
  ): Pages {
    yield* filterBySlot ? this.#scanFor(master, slots) : scanNode(master, this.#filter);
    this.#tracker.markRead(heldThroughout(slots, before, await viewOf(master)));
  }

  /** By GETKEYSINSLOT, which is over before a slot can move. */
  async *list(master: Node, slots: number[], view: NodeView): Pages {
    const counts = await Promise.all(slots.map((slot) => countKeys(master, slot)));
    const tooLargeToList: number[] = [];
    let [batch, keys]: [number[], number] = [[], 0];
    for (const [index, slot] of slots.entries()) {
      if (counts[index] > MOST_LISTED_KEYS) tooLargeToList.push(slot);
      else [batch, keys] = [[...batch, slot], keys + counts[index]];
      if (batch.length < SLOTS_AT_ONCE && keys < KEYS_AT_ONCE && index < slots.length - 1) continue;
      const { replies, held } = await askOfSlots(master, batch, (slot) => listKeys(master, slot));
      yield* this.#select(held.flatMap((slot) => replies.get(slot)!));
      this.#tracker.markRead(held);
      [batch, keys] = [[], 0];
    }
    if (tooLargeToList.length > 0) {
      yield* this.scan(master, tooLargeToList, view, { filterBySlot: true });
    }
  }

  /**
   * A slot that is split between two nodes. Its keys go one way, so each is found if the owner is
   * read before the target. `onRead` is called if this is the first full reading of the slot.
   */
  async *readMigrating(owner: Node, slot: number, onRead?: () => void): Pages {
    const before = await viewOf(owner);
    const endpoint = before?.migrating.get(slot);
    if (!endpoint) return;
    const target = await this.#tracker.nodes.at(endpoint, owner);
    if (!await viewOf(target)) return;
    const lists: Buffer[][] = [];
    for (const holder of [owner, target]) {
      if (await countKeys(holder, slot) > MOST_LISTED_KEYS) yield* this.#scanFor(holder, [slot]);
      else lists.push(await listKeys(holder, slot));
    }
    const after = await viewOf(owner);
    const wentOneWay = before!.generation === after?.generation &&
      before!.migratedIn === after.migratedIn &&
      JSON.stringify(endpoint) === JSON.stringify(after.migrating.get(slot));
    if (!wentOneWay) return;
    yield* this.#select(lists.flat());
    if (this.#tracker.markRead([slot]).length > 0) onRead?.();
  }

  async *#scanFor(node: Node, slots: number[]): Pages {
    const wanted = new Set(slots);
    for await (const page of scanNode(node, this.#filter)) {
      yield page.filter((name) => wanted.has(slotOf(name)));
    }
  }

  /** Does for listed names what SCAN's options do. */
  async *#select(names: Buffer[]): Pages {
    const { type, count } = this.#filter;
    for (let start = 0; start < names.length; start += count) {
      const page = names.slice(start, start + count).filter(this.#matches);
      const types = type === undefined
        ? undefined
        : await Promise.all(page.map((name) => this.#tracker.nodes.routed.ask("type", name)));
      yield page.filter((_, at) =>
        !types || String(types[at]).toLowerCase() === type!.toLowerCase()
      );
    }
  }
}

/** Asks about each slot in one round trip, and tells for which of them the reply covers every key. */
export async function askOfSlots<Reply>(
  master: Node,
  slots: number[],
  ask: (slot: number) => Promise<Reply>,
): Promise<{ replies: Map<number, Reply>; held: number[] }> {
  const [before, replies, after] = await Promise.all([
    viewOf(master),
    Promise.all(slots.map(async (slot) => [slot, await ask(slot)] as const)),
    viewOf(master),
  ]);
  return { replies: new Map(replies), held: heldThroughout(slots, before, after) };
}

export function countKeys(node: Node, slot: number): Promise<number> {
  return node.ask("cluster", "countkeysinslot", slot).then(Number);
}

function listKeys(node: Node, slot: number): Promise<Buffer[]> {
  return node.ask("cluster", "getkeysinslot", slot, ALL_KEYS);
}
