import { tracerIn } from "../../../core/telemetry/bulk.ts";
import { gauge, observe } from "../../../core/telemetry/gauges.ts";
import { monotonicNow } from "../../../core/timers.ts";

const AGE = gauge("kvkit.last_good_pass.age", {
  description: "Time since a follower or a recorder last made a good pass.",
  unit: "s",
});

const running = new Set<PassAge>();

/** Reports how long ago a loop's last good pass ended, or else how long ago the loop began. */
export class PassAge implements Disposable {
  #goodAt = monotonicNow();
  readonly #series: string;
  readonly #observing?: Disposable;

  /** `options` are those of the traced call that the loop is part of. */
  constructor(kind: string, options: object) {
    const tracer = tracerIn(options);
    const labels = { ...tracer?.labels, "kvkit.pass.kind": kind };
    this.#series = JSON.stringify(labels);
    if (!tracer) return;
    running.add(this);
    this.#observing = observe(AGE, (observer) => {
      // Loops on one database share a series, where one that is stuck must not be hidden.
      const times = [...running].filter((other) => other.#series === this.#series)
        .map((other) => other.#goodAt);
      observer.observe((monotonicNow() - Math.min(...times)) / 1000, labels);
    });
  }

  noteGoodPass(): void {
    this.#goodAt = monotonicNow();
  }

  [Symbol.dispose](): void {
    running.delete(this);
    this.#observing?.[Symbol.dispose]();
  }
}
