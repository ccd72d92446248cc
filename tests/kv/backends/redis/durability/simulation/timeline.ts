/** Simulated time and chance. The same seed gives the same draws, and the same order of events. */
export class Timeline {
  now = 0;
  /** What happened, if `logs` is set. */
  readonly lines: string[] = [];
  readonly #logs: boolean;
  #state: number;
  /** From the last to the first. */
  #events: { at: number; run(): unknown }[] = [];

  constructor(seed: number, logs = false) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1);
    this.#logs = logs;
  }

  /** A number from `low` up to `high`. */
  between(low: number, high: number): number {
    let bits = this.#state = this.#state + 0x6d2b79f5 | 0;
    bits = Math.imul(bits ^ bits >>> 16, 0x21f0aaad);
    bits = Math.imul(bits ^ bits >>> 15, 0x735a2d97);
    return low + ((bits ^ bits >>> 15) >>> 0) / 2 ** 32 * (high - low);
  }

  chance(probability: number): boolean {
    return this.between(0, 1) < probability;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.between(0, items.length))];
  }

  /** `run` gives true if it has settled a promise, whose callbacks then run before the next event. */
  after(ms: number, run: () => unknown): void {
    const event = { at: this.now + ms, run };
    let place = this.#events.length;
    while (place > 0 && this.#events[place - 1].at <= event.at) place--;
    this.#events.splice(place, 0, event);
  }

  log(line: () => string): void {
    if (this.#logs) this.lines.push(`${(this.now / 1000).toFixed(3).padStart(8)} ${line()}`);
  }

  async runUntil(isOver: () => boolean): Promise<void> {
    while (!isOver()) {
      const { at, run } = this.#events.pop()!;
      this.now = at;
      // A longer chain of callbacks goes on after the next event, as in a process that is slow.
      if (run() === true) { for (let step = 0; step < 16; step++) await undefined; }
    }
  }
}

/** A process, on a machine of its own. */
export class Host {
  isUp = true;
  isFrozen = false;
  /** The hosts that nothing sent from here arrives at. */
  readonly cutFrom = new Set<Host>();

  constructor(readonly name: string) {}

  get runs(): boolean {
    return this.isUp && !this.isFrozen;
  }

  reaches(other: Host): boolean {
    return other.runs && !this.cutFrom.has(other);
  }

  /** Whether a request gets an answer. */
  talksTo(other: Host): boolean {
    return this.runs && this.reaches(other) && !other.cutFrom.has(this);
  }
}
