import { Buffer } from "node:buffer";
import type { Cluster } from "iovalkey";
import { chunk } from "../../core/chunk.ts";
import { NameSet } from "../../core/name_set.ts";
import { SLOTS } from "../../redis/slot.ts";
import type { AnyClient } from "../connection/supervisor.ts";
import { ClusterNodes, Node, type ScanContext, type ScanFilter, scanNode } from "./node.ts";
import { heldThroughout, viewOf } from "./node_view.ts";
import { askOfSlots, countKeys, SlotReader, SLOTS_AT_ONCE } from "./slot_reader.ts";
import { isTransient, SlotTracker } from "./slot_tracker.ts";

/** Pages with every matching key that exists from the first page to the last. Keys may repeat. */
export function keyPages(
  client: AnyClient,
  context: ScanContext,
  filter: ScanFilter,
): AsyncGenerator<Buffer[], void> {
  return client.isCluster
    ? scanCluster(new ClusterNodes(client as Cluster, context), filter)
    : scanNode(new Node(client, context), filter);
}

/** Pages of numbers that add up to the count of all keys, with none left out or counted twice. */
export async function* sizePages(
  client: AnyClient,
  context: ScanContext,
): AsyncGenerator<number[], void> {
  if (!client.isCluster) return yield [Number(await context.send(["DBSIZE"], client))];
  const nodes = new ClusterNodes(client as Cluster, context);
  const sizes = await sizesIfStable(await nodes.masters({ refresh: false }));
  if (sizes) yield sizes;
  else yield* sizesOfSlots(nodes);
}

/**
 * Pages that hold every key that exists from the first to the last. A key that migrates can dodge
 * the cursors of both its nodes, so a master's SCAN counts only for the slots that it held
 * throughout. The others are read again wherever they are now, and their keys may come twice.
 */
function scanCluster(nodes: ClusterNodes, filter: ScanFilter): AsyncGenerator<Buffer[], void> {
  const tracker = new SlotTracker(nodes);
  const reader = new SlotReader(tracker, filter);
  const scanned = new WeakSet<Node>();
  return tracker.run(async function* (master, view) {
    const slots = tracker.unreadOf(view.stable);
    const held = view.stable.reduce((sum, isHeld) => sum + isHeld);
    if (!scanned.has(master) && slots.length > held / 2) {
      scanned.add(master);
      yield* reader.scan(master, slots, view, { filterBySlot: slots.length < held });
    } else yield* reader.list(master, slots, view);
    for (const slot of view.migrating.keys()) {
      if (!tracker.isRead(slot)) yield* reader.readMigrating(master, slot);
    }
  });
}

const EVERY_SLOT = Array.from({ length: SLOTS }, (_, slot) => slot);

/** Each master's DBSIZE, if each slot was counted by exactly one of them. */
async function sizesIfStable(masters: Node[]): Promise<number[] | undefined> {
  const samples = await Promise.all(
    masters.map((master) => Promise.all([viewOf(master), master.ask("dbsize"), viewOf(master)])),
  ).catch((error) => {
    if (!isTransient(error)) throw error;
    return [];
  });
  const counted = new Uint8Array(SLOTS);
  for (const [before, , after] of samples) {
    if (!before || !after) return undefined;
    if ([before, after].some((view) => view.isImporting || view.migrating.size > 0)) {
      return undefined;
    }
    if (Buffer.compare(before.stable, after.stable) !== 0) return undefined;
    for (const slot of heldThroughout(EVERY_SLOT, before, after)) counted[slot]++;
  }
  if (counted.every((times) => times === 1)) return samples.map(([, size]) => Number(size));
}

function sizesOfSlots(nodes: ClusterNodes): AsyncGenerator<number[], void> {
  const tracker = new SlotTracker(nodes);
  const reader = new SlotReader(tracker, { glob: "*", count: 1000 });
  return tracker.run(async function* (master, view) {
    for (const batch of chunk(tracker.unreadOf(view.stable), SLOTS_AT_ONCE)) {
      const { replies, held } = await askOfSlots(master, batch, (slot) => countKeys(master, slot));
      yield tracker.markRead(held).map((slot) => replies.get(slot)!);
    }
    // Only their names can tell whether the keys of a split slot were counted on both sides.
    for (const slot of view.migrating.keys()) {
      if (tracker.isRead(slot)) continue;
      const names = new NameSet();
      let isRead = false;
      for await (const page of reader.readMigrating(master, slot, () => isRead = true)) {
        for (const name of page) names.add(name);
        yield [];
      }
      if (isRead) yield [names.size];
    }
  });
}
