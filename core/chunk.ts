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
  let loads = scales.map(() => Infinity);
  for (const item of items) {
    // Sums of fractions are not exact.
    if (!scales.every((weigh, at) => (loads[at] += weigh(item)) < 1 + 1e-9)) {
      runs.push([]);
      loads = scales.map((weigh) => weigh(item));
    }
    runs[runs.length - 1].push(item);
  }
  return runs;
}
