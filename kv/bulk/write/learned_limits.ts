import type { Job, Load } from "../../../core/bulk/batch.ts";
import { LARGEST_KNOWN_COMMIT_BYTES, MAX_COMMIT_KEY_BYTES } from "../../database/limits.ts";
import type { BrokenLimit } from "../../database/errors.ts";

/** Starts at the most that any known back end takes. Refusals bring it down to the one at hand. */
export class LearnedLimits implements Load {
  count: number;
  bytes: number = LARGEST_KNOWN_COMMIT_BYTES;
  keyBytes: number = MAX_COMMIT_KEY_BYTES;
  readonly #ceilings: Load;

  constructor(count: number) {
    this.count = count;
    this.#ceilings = { count, bytes: this.bytes, keyBytes: this.keyBytes };
  }

  /** A limit that was lowered by a guess creeps back up, until the next refusal. */
  accepted(): void {
    for (const measure of ["count", "bytes", "keyBytes"] as const) {
      this[measure] = Math.min(this.#ceilings[measure], Math.ceil(this[measure] * 1.005));
    }
  }

  /** `count` is what the jobs weighed towards that limit, if not one each. */
  refused({ measure, max }: BrokenLimit, jobs: Job<unknown>[], count: number = jobs.length): void {
    if (measure === "entry" || jobs.length === 1) return;
    const sent = measure === "count" ? count : jobs.reduce((sum, job) => sum + job[measure], 0);
    this.#ceilings[measure] = Math.min(this.#ceilings[measure], max ?? sent - 1);
    // Being refused below the stated limit means that the sizes were estimated too low.
    const lower = max === undefined ? sent / 2 : max < sent ? max : sent * 0.9;
    this[measure] = Math.min(this[measure], Math.floor(lower));
  }
}
