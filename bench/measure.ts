/** One contender. `prepare` is not timed; `run` returns how many operations it did. */
export interface Contender {
  prepare?(): unknown;
  run(): Promise<number>;
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/**
 * Operations a second of each contender. They take turns. The first has its median rate, and each
 * other its median ratio to the first within a round, so a slow spell of the machine cancels out.
 */
export async function rates<Name extends string>(
  contenders: Record<Name, Contender>,
  rounds = 5,
): Promise<Record<Name, number>> {
  const entries = Object.entries<Contender>(contenders);
  const samples = entries.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, [, contender]] of entries.entries()) {
      await contender.prepare?.();
      const start = performance.now();
      const operations = await contender.run();
      samples[index].push(operations / (performance.now() - start) * 1000);
    }
  }
  const [first] = samples;
  const rate = (own: number[]) =>
    median(first) * median(own.map((one, round) => one / first[round]));
  return Object.fromEntries(
    entries.map(([name], index) => [name, rate(samples[index])]),
  ) as Record<Name, number>;
}

/** Prints one comparison of two rates. A missed target is reported, and fails nothing. */
export function report(work: string, ours: number, peer: number, target?: number): void {
  const ratio = ours / peer;
  const rate = (value: number) => `${Math.round(value).toLocaleString("en")}/s`.padStart(12);
  console.log(
    `${work.padEnd(58)}${rate(ours)}${rate(peer)}${ratio.toFixed(2).padStart(10)}×` +
      (target ? `   target ${target}×${ratio < target ? "  MISSED" : ""}` : ""),
  );
}
