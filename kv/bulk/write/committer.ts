import { LONGEST_EXPIRY_MS } from "../../../core/arguments.ts";
import type { Refusal, Target } from "../../../core/bulk/scheduler.ts";
import { compact } from "../../database/codec/compact.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { MAX_CHECKS, MAX_MUTATIONS } from "../../database/limits.ts";
import { stampsOf } from "../read/get_many.ts";
import { Retries, tryCommit } from "./commit.ts";
import { isOwnFence, newFence, raiseFence } from "./fences.ts";
import { LearnedLimits } from "./learned_limits.ts";
import { type CommitKind, judgeLostBatch, type LostBatch } from "./lost_batch.ts";
import type { WriteJob } from "./write_job.ts";
import type { KvOperation } from "../options.ts";
import { brokenLimit, lostReply, wasTurnedAway } from "../../database/errors.ts";
import { readerOf } from "../../backends/reader_of.ts";

/** A commit's values are held in several forms, and V8 lets garbage grow to match. */
const BYTES_IN_FLIGHT = 6_000_000;
/** A file takes one commit at a time, so more would only wait in memory. */
const ENTRIES_IN_FLIGHT_TO_FILE = 6 * MAX_MUTATIONS;

/** The newest commit, by one of its keys that does not expire. */
export interface LatestCommit {
  key: ByteText;
  versionstamp: string;
  isDelete: boolean;
}

/** Turns batches into atomic commits, and learns the store's limits from its refusals. */
export class Committer implements Target<WriteJob> {
  readonly limits: LearnedLimits;
  readonly mostInFlight: { count: number; bytes: number };
  latest?: LatestCommit;
  readonly #kv: Deno.Kv;
  readonly #operation: KvOperation;
  readonly #kind: CommitKind;
  /** An insert needs none, since its own checks keep a late copy out. */
  readonly #needsFences: boolean;
  #latestVersionstamp?: string;

  constructor(kv: Deno.Kv, operation: KvOperation, kind: CommitKind) {
    this.#kv = kv;
    this.#operation = operation;
    this.#kind = kind;
    this.#needsFences = kind !== "insert" && readerOf(kv).losesReplies === true;
    const count = readerOf(kv).capabilities.parallelReads ? Infinity : ENTRIES_IN_FLIGHT_TO_FILE;
    this.mostInFlight = { count, bytes: BYTES_IN_FLIGHT };
    this.limits = new LearnedLimits(kind === "insert" ? MAX_CHECKS : MAX_MUTATIONS);
  }

  async send(batch: WriteJob[]): Promise<Refusal<WriteJob> | void> {
    const operation = this.#operation;
    const retries = new Retries(operation);
    while (batch.length > 0) {
      const [floor, fence] = [this.#latestVersionstamp, this.#needsFences ? newFence() : undefined];
      let jobs: WriteJob[] = [];
      let repeats: WriteJob[] = [];
      let result: Deno.KvCommitResult | Deno.KvCommitError;
      try {
        result = await tryCommit(this.#kv, operation, () => {
          const atomic = this.#kv.atomic();
          [jobs, repeats] = this.#fill(atomic, batch);
          batch = jobs.concat(repeats);
          return fence ? atomic.check(fence) : atomic;
        });
      } catch (reason) {
        if (lostReply(reason)) {
          const lost = { kind: this.#kind, jobs, floor };
          if (await this.#recover(lost, fence, reason, retries)) batch = repeats;
          continue;
        }
        const broken = brokenLimit(reason);
        if (!broken) {
          if (!wasTurnedAway(reason)) operation.unknown += jobs.length;
          throw reason;
        }
        if (broken.measure === "entry" && batch.length === 1 && makeCompact(batch[0])) continue;
        this.limits.refused(broken, jobs);
        return { jobs: batch, reason };
      }
      if (result.ok) this.#record(jobs, result.versionstamp);
      batch = result.ok ? repeats : [...await this.#absent(jobs), ...repeats];
    }
  }

  /** Whether a batch whose reply was lost has been applied. If not, it can be sent again. */
  async #recover(
    lost: LostBatch,
    fence: Deno.AtomicCheck | undefined,
    failure: unknown,
    retries: Retries,
  ): Promise<boolean> {
    const [kv, operation] = [this.#kv, this.#operation];
    try {
      await retries.wait(failure);
      if (fence) this.#note(await raiseFence(kv, operation, fence, failure));
      const verdict = await judgeLostBatch(kv, operation, lost);
      if (verdict === "unknown") throw failure;
      if (verdict === "applied") operation.applied += lost.jobs.length;
      return verdict === "applied";
    } catch (error) {
      operation.unknown += lost.jobs.length;
      throw error;
    }
  }

  /** Gives the jobs that went into `atomic`, and those that must wait for the next. */
  #fill(atomic: Deno.AtomicOperation, batch: WriteJob[]): [WriteJob[], WriteJob[]] {
    const jobs: WriteJob[] = [];
    // A second insert of one key must see the first.
    const repeats: WriteJob[] = [];
    const checked = this.#kind === "insert" ? new Set<string>() : undefined;
    for (const job of batch) {
      const { key, id, value, expiresAt } = job;
      if (this.#needsFences && isOwnFence(this.#operation, id)) continue;
      if (checked?.has(id)) {
        repeats.push(job);
        continue;
      }
      let { expireIn } = job;
      if (expiresAt !== undefined) {
        expireIn = Math.min(expiresAt - Date.now(), LONGEST_EXPIRY_MS);
        if (job.mustLand) expireIn = Math.max(1, expireIn);
        if (expireIn <= 0) {
          this.#operation.expired++;
          continue;
        }
      }
      try {
        if (this.#kind === "delete") atomic.delete(key);
        else atomic.set(key, value, expireIn === undefined ? undefined : { expireIn });
      } catch (notCloneable) {
        this.#operation.fail(key, notCloneable);
        continue;
      }
      if (checked?.add(id)) atomic.check({ key, versionstamp: job.replaces ?? null });
      jobs.push(job);
    }
    return [jobs, repeats];
  }

  #record(jobs: WriteJob[], versionstamp: string): void {
    this.#operation.applied += jobs.length;
    const lasting = jobs.find((job) => (job.expireIn ?? job.expiresAt) === undefined);
    if (lasting && versionstamp > (this.latest?.versionstamp ?? "")) {
      this.latest = { key: lasting.id, versionstamp, isDelete: this.#kind === "delete" };
    }
    this.#note(versionstamp);
    this.limits.accepted();
  }

  #note(versionstamp: string): void {
    if (versionstamp > (this.#latestVersionstamp ?? "")) this.#latestVersionstamp = versionstamp;
  }

  /** A failed check does not say which key exists, so they are looked up. */
  async #absent(jobs: WriteJob[]): Promise<WriteJob[]> {
    const found = await stampsOf(this.#kv, this.#operation, jobs.map(({ key }) => key));
    jobs.forEach((job, index) => job.replaces = found[index].versionstamp);
    const absent = jobs.filter((_, index) => !found[index].exists);
    this.#operation.skipped += jobs.length - absent.length;
    return absent;
  }
}

/** Whether the job's value may now take fewer bytes than it did. */
function makeCompact(job: WriteJob): boolean {
  if (job.isCompact) return false;
  const before = job.value;
  [job.value, job.isCompact] = [compact(before), true];
  return !Object.is(job.value, before);
}
