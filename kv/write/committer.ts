import type { Load } from "../../core/bulk/batch.ts";
import type { Refusal, Target } from "../../core/bulk/scheduler.ts";
import {
  LARGEST_KNOWN_COMMIT_BYTES,
  MAX_CHECKS,
  MAX_COMMIT_KEY_BYTES,
  MAX_MUTATIONS,
  MAX_READ_RANGES,
} from "../limits.ts";
import { getMany } from "../read/get_many.ts";
import type { Mutation } from "./mutation.ts";
import type { KvOperation } from "../store/options.ts";
import { type BrokenLimit, brokenLimit, explain, wasTurnedAway } from "../store/errors.ts";

/** The most that any known back end takes. Refusals bring these down to the one at hand. */
const HIGHEST_LIMITS: Load = {
  count: MAX_MUTATIONS,
  bytes: LARGEST_KNOWN_COMMIT_BYTES,
  keyBytes: MAX_COMMIT_KEY_BYTES,
};

/** "insert" sets only the keys that do not exist, and counts the others as skipped. */
export type CommitKind = "set" | "insert" | "delete";

/** Turns batches into atomic commits, and learns the store's limits from its refusals. */
export class Committer implements Target<Mutation> {
  readonly limits: Load = { ...HIGHEST_LIMITS };
  /** The lowest versionstamp that these commits were given. */
  firstVersionstamp?: string;
  readonly #kv: Deno.Kv;
  readonly #operation: KvOperation;
  readonly #kind: CommitKind;
  readonly #ceilings: Load = { ...HIGHEST_LIMITS };

  constructor(kv: Deno.Kv, operation: KvOperation, kind: CommitKind) {
    this.#kv = kv;
    this.#operation = operation;
    this.#kind = kind;
    if (kind === "insert") this.limits.count = this.#ceilings.count = MAX_CHECKS;
  }

  async send(batch: Mutation[]): Promise<Refusal<Mutation> | void> {
    const operation = this.#operation;
    while (batch.length > 0) {
      const { atomic, jobs, repeats } = this.#build(batch);
      if (jobs.length === 0) return;
      operation.stopped.throwIfAborted();
      let result: Deno.KvCommitResult | Deno.KvCommitError;
      try {
        result = await operation.request(() => atomic.commit());
      } catch (reason) {
        const broken = brokenLimit(reason);
        if (!broken) {
          if (!wasTurnedAway(reason)) operation.unknown += jobs.length;
          throw explain(reason);
        }
        if (jobs.length > 1) this.#learn(broken, jobs);
        return { jobs: [...jobs, ...repeats], reason };
      }
      if (result.ok) this.#record(jobs.length, result.versionstamp);
      batch = result.ok ? repeats : [...await this.#absent(jobs), ...repeats];
    }
  }

  #build(batch: Mutation[]) {
    const atomic = this.#kv.atomic();
    const jobs: Mutation[] = [];
    // A second insert of one key must see the first, so it waits for the next commit.
    const repeats: Mutation[] = [];
    const checked = this.#kind === "insert" ? new Set<string>() : undefined;
    for (const job of batch) {
      const { key, id, value, expireIn } = job;
      if (checked?.has(id)) {
        repeats.push(job);
        continue;
      }
      try {
        if (this.#kind === "delete") atomic.delete(key);
        else atomic.set(key, value, expireIn === undefined ? undefined : { expireIn });
      } catch (notCloneable) {
        this.#operation.fail(key, notCloneable);
        continue;
      }
      if (checked?.add(id)) atomic.check({ key, versionstamp: null });
      jobs.push(job);
    }
    return { atomic, jobs, repeats };
  }

  #record(count: number, versionstamp: string): void {
    this.#operation.applied += count;
    if (versionstamp < (this.firstVersionstamp ??= versionstamp)) {
      this.firstVersionstamp = versionstamp;
    }
    // A limit that was lowered by a guess creeps back up, until the next refusal.
    for (const measure of ["count", "bytes", "keyBytes"] as const) {
      const higher = Math.ceil(this.limits[measure] * 1.005);
      this.limits[measure] = Math.min(this.#ceilings[measure], higher);
    }
  }

  #learn({ measure, max }: BrokenLimit, jobs: Mutation[]): void {
    if (measure === "entry") return;
    let sent = 0;
    for (const job of jobs) sent += measure === "count" ? 1 : job[measure];
    this.#ceilings[measure] = Math.min(this.#ceilings[measure], max ?? sent - 1);
    // Being refused below the stated limit means that the sizes were estimated too low.
    const lower = max === undefined ? sent / 2 : max < sent ? max : sent * 0.9;
    this.limits[measure] = Math.min(this.limits[measure], Math.floor(lower));
  }

  /** A failed check does not say which key exists, so they are looked up. */
  async #absent(jobs: Mutation[]): Promise<Mutation[]> {
    const lookups: Promise<boolean[]>[] = [];
    for (let start = 0; start < jobs.length; start += MAX_READ_RANGES) {
      const keys = jobs.slice(start, start + MAX_READ_RANGES).map((job) => job.key);
      lookups.push(
        getMany(this.#kv, this.#operation, keys)
          .then((entries) => entries.map((entry) => entry.versionstamp !== null)),
      );
    }
    const exists = (await Promise.all(lookups)).flat();
    const absent = jobs.filter((_, index) => !exists[index]);
    this.#operation.skipped += jobs.length - absent.length;
    return absent;
  }
}
