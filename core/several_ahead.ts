/**
 * Yields all that `work` yields for each item, in the items' order. The first steps of up to
 * `most` items run side by side.
 */
export async function* severalAhead<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  most: number,
  work: (item: Item) => AsyncGenerator<Result, void>,
): AsyncGenerator<Result, void> {
  const begun: { steps: AsyncGenerator<Result, void>; first: Promise<IteratorResult<Result>> }[] =
    [];

  async function* finishOldest(): AsyncGenerator<Result, void> {
    const { done, value } = await begun[0].first;
    if (!done) yield value;
    yield* begun[0].steps;
    begun.shift();
  }

  try {
    for await (const item of items) {
      const steps = work(item);
      const first = steps.next();
      // It is awaited in its turn.
      first.catch(() => {});
      if (begun.push({ steps, first }) >= most) yield* finishOldest();
    }
    while (begun.length > 0) yield* finishOldest();
  } finally {
    await Promise.allSettled(begun.map(({ steps }) => steps.return()));
  }
}
