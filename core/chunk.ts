/** Cuts `items`, in order, into arrays of `size`. The last may be shorter. */
export function* chunk<Item>(items: readonly Item[], size: number): Generator<Item[], void> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

/**
 * Cuts `items`, in order, into runs whose weights add up to 1 at most on each of the `scales`. A
 * heavier item goes alone.
 */
export function cutByWeight<Item>(items: Item[], ...scales: ((item: Item) => number)[]): Item[][] {
  const runs: Item[][] = [];
  const loads = scales.map(() => Infinity);
  for (const item of items) {
    let isFull = false;
    // Sums of fractions are not exact.
    for (let at = 0; at < scales.length; at++) {
      isFull ||= !((loads[at] += scales[at](item)) < 1 + 1e-9);
    }
    if (isFull) {
      runs.push([]);
      for (let at = 0; at < scales.length; at++) loads[at] = scales[at](item);
    }
    runs[runs.length - 1].push(item);
  }
  return runs;
}
