import type { Job, Load } from "../../../core/bulk/batch.ts";
import type { Backend } from "../../database/backend.ts";
import type { BrokenLimit } from "../../database/errors.ts";
import {
  LARGEST_KNOWN_COMMIT_BYTES,
  MAX_COMMIT_BYTES,
  MAX_COMMIT_KEY_BYTES,
} from "../../database/limits.ts";
import { RECEIPT_LOAD } from "./receipts.ts";

/**
 * What one commit may hold. These are Deno's limits, but a remote may have lower ones, and behind
 * Deno's own API sizes are estimates and the store is unknown. Refusals then bring them down.
 */
export class LearnedLimits implements Load {
  count: number;
  bytes: number;
  keyBytes: number;
  readonly #ceilings: Load;
  readonly #reserved: Load;
  /** The measures that have grown back after a refusal, and so are near the true limit. */
  readonly #crept = new Set<keyof Load>();

  /** With `signed`, they leave room for a receipt. */
  constructor(store: Backend, count: number, signed: boolean) {
    const reserved = this.#reserved = signed ? RECEIPT_LOAD : { count: 0, bytes: 0, keyBytes: 0 };
    this.count = count - reserved.count;
    this.bytes = (store.native ? LARGEST_KNOWN_COMMIT_BYTES : MAX_COMMIT_BYTES) - reserved.bytes;
    this.keyBytes = MAX_COMMIT_KEY_BYTES - reserved.keyBytes;
    this.#ceilings = { count: this.count, bytes: this.bytes, keyBytes: this.keyBytes };
  }

  /** A limit that was lowered by a guess creeps back up, until the next refusal. */
  accepted(): void {
    for (const measure of ["count", "bytes", "keyBytes"] as const) {
      if (this[measure] < this.#ceilings[measure]) this.#crept.add(measure);
      this[measure] = Math.min(this.#ceilings[measure], Math.ceil(this[measure] * 1.005));
    }
  }

  /** `count` is what the jobs weighed towards that limit, if not one each. */
  refused(broken: BrokenLimit, jobs: Job<unknown>[], count: number = jobs.length): void {
    const { measure } = broken;
    if (measure === "entry" || jobs.length === 1) return;
    const max = broken.max && broken.max - this.#reserved[measure];
    const sent = measure === "count" ? count : jobs.reduce((sum, job) => sum + job[measure], 0);
    this.#ceilings[measure] = Math.min(this.#ceilings[measure], max ?? sent - 1);
    const guess = sent * (this.#crept.has(measure) ? 0.9 : 0.5);
    // Being refused below the stated limit means that the sizes were estimated too low.
    const lower = max === undefined ? guess : max < sent ? max : sent * 0.9;
    this[measure] = Math.min(this[measure], Math.floor(lower));
  }
}
