import { Buffer } from "node:buffer";
import { NameSet } from "../../core/name_set.ts";
import type { ClusterNodes, Node } from "./node.ts";
import { heldThroughout, SLOTS, viewOf } from "./node_view.ts";
import { askOfSlots, countKeys, SlotReader, SLOTS_AT_ONCE } from "./slot_reader.ts";
import { mayPass, SlotSurvey } from "./slot_survey.ts";

const EVERY_SLOT = Array.from({ length: SLOTS }, (_, slot) => slot);

/** Numbers that add up to the cluster's count of keys, with no key left out or counted twice. */
export async function* clusterSize(nodes: ClusterNodes): AsyncGenerator<number[], void> {
  const sizes = await sizesIfStill(await nodes.masters({ refresh: false }));
  if (sizes) yield sizes;
  else yield* sizesOfSlots(nodes);
}

/** Each master's DBSIZE, if each slot was counted by exactly one of them. */
async function sizesIfStill(masters: Node[]): Promise<number[] | undefined> {
  const samples = await Promise.all(
    masters.map((master) => Promise.all([viewOf(master), master.ask("dbsize"), viewOf(master)])),
  ).catch((error) => {
    if (!mayPass(error)) throw error;
    return [];
  });
  const counted = new Uint8Array(SLOTS);
  for (const [before, , after] of samples) {
    if (!before || !after) return undefined;
    if ([before, after].some((view) => view.isImporting || view.leaving.size > 0)) return undefined;
    if (Buffer.compare(before.whole, after.whole) !== 0) return undefined;
    for (const slot of heldThroughout(EVERY_SLOT, before, after)) counted[slot]++;
  }
  if (counted.every((times) => times === 1)) return samples.map(([, size]) => Number(size));
}

function sizesOfSlots(nodes: ClusterNodes): AsyncGenerator<number[], void> {
  const survey = new SlotSurvey(nodes);
  const reader = new SlotReader(survey, { glob: "*", count: 1000 });
  return survey.run(async function* (master, view) {
    for (const slots = survey.unreadOf(view.whole); slots.length > 0;) {
      const batch = slots.splice(0, SLOTS_AT_ONCE);
      const { replies, held } = await askOfSlots(master, batch, (slot) => countKeys(master, slot));
      yield survey.tickOff(held).map((slot) => replies.get(slot)!);
    }
    // Only their names can tell whether the keys of a split slot were counted on both sides.
    for (const slot of view.leaving.keys()) {
      if (survey.isRead(slot)) continue;
      const names = new NameSet();
      let isRead = false;
      for await (const page of reader.readLeaving(master, slot, () => isRead = true)) {
        for (const name of page) names.add(name);
        yield [];
      }
      if (isRead) yield [names.size];
    }
  });
}
