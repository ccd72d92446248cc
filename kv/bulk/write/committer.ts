import type { Refusal, Target } from "../../../core/bulk/scheduler.ts";
import type { Backend, Commit, CommitOutcome } from "../../database/backend.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { brokenLimit, RefusedMutations, wasTurnedAway } from "../../database/errors.ts";
import { MAX_CHECKS, MAX_MUTATIONS } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import { lookUp } from "../read/get_many.ts";
import { commit } from "./commit.ts";
import { LearnedLimits } from "./learned_limits.ts";
import type { WriteJob } from "./write_job.ts";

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

type Recheck = (jobs: WriteJob[]) => Promise<WriteJob[]>;

/** Turns batches of sets or deletes into atomic commits. */
export class Committer implements Target<WriteJob> {
  readonly limits: LearnedLimits;
  readonly mostInFlight: { count: number; bytes: number };
  latest?: LatestCommit;
  readonly #store: Backend;
  readonly #operation: KvOperation;
  readonly #inserts: boolean;
  readonly #signed: boolean;
  readonly #recheck: Recheck;

  /**
   * With `inserts`, it writes only the keys that do not exist, or that have the versionstamp in their
   * job's `replaces`. After a failed check, `recheck` gives the jobs to try again.
   */
  constructor(
    store: Backend,
    operation: KvOperation,
    { inserts = false, recheck }: { inserts?: boolean; recheck?: Recheck } = {},
  ) {
    this.#recheck = recheck ?? ((jobs) => this.#absent(jobs));
    this.#store = store;
    this.#operation = operation;
    this.#inserts = inserts;
    this.#signed = store.lostReplies === "reported";
    const count = store.traits.isLocal ? ENTRIES_IN_FLIGHT_TO_FILE : Infinity;
    this.mostInFlight = { count, bytes: BYTES_IN_FLIGHT };
    const entries = inserts ? store.mostChecks ?? MAX_CHECKS : MAX_MUTATIONS;
    this.limits = new LearnedLimits(store, entries, this.#signed);
  }

  async send(batch: WriteJob[]): Promise<Refusal<WriteJob> | void> {
    const operation = this.#operation;
    while (batch.length > 0) {
      let [jobs, later]: WriteJob[][] = [[], []];
      const build = () => {
        [jobs, later] = this.#nextCommit(batch);
        batch = jobs.concat(later);
        return this.#toCommit(jobs);
      };
      let outcome: CommitOutcome;
      try {
        outcome = await commit(this.#store, operation, build, { signed: this.#signed });
      } catch (reason) {
        if (reason instanceof RefusedMutations) {
          reason.reasons.forEach((cause, place) => operation.fail(jobs[place].key, cause));
          batch = batch.filter((_, place) => !reason.reasons.has(place));
          continue;
        }
        const broken = brokenLimit(reason);
        if (!broken) {
          if (!wasTurnedAway(reason)) operation.unknown += jobs.length;
          throw reason;
        }
        this.limits.refused(broken, jobs);
        return { jobs: batch, reason };
      }
      if (typeof outcome === "string") this.#record(jobs, outcome);
      batch = typeof outcome === "string" ? later : [...await this.#recheck(jobs), ...later];
    }
  }

  /** The jobs that can go now, and those that must wait. Those that have expired are counted. */
  #nextCommit(batch: WriteJob[]): WriteJob[][] {
    const [jobs, later]: WriteJob[][] = [[], []];
    // A second insert of one key must see the first.
    const inserted = this.#inserts ? new Set<ByteText>() : undefined;
    const now = Date.now();
    for (const job of batch) {
      if (job.expiresAt! <= now && !job.mustLand) this.#operation.expired++;
      else if (inserted?.has(job.id)) later.push(job);
      else {
        inserted?.add(job.id);
        jobs.push(job);
      }
    }
    return [jobs, later];
  }

  #toCommit(jobs: WriteJob[]): Commit {
    const checked = this.#inserts ? jobs : [];
    return {
      checks: checked.map(({ id, replaces }) => ({ key: id, versionstamp: replaces ?? null })),
      mutations: jobs.map((job) => job.toMutation()),
      enqueues: [],
    };
  }

  #record(jobs: WriteJob[], versionstamp: string): void {
    this.#operation.applied += jobs.length;
    const lasting = jobs.find((job) => (job.expireIn ?? job.expiresAt) === undefined);
    if (lasting && versionstamp > (this.latest?.versionstamp ?? "")) {
      this.latest = { key: lasting.id, versionstamp, isDelete: !lasting.value };
    }
    this.limits.accepted();
  }

  /** Not every store says which check failed, so the keys are looked up. */
  async #absent(jobs: WriteJob[]): Promise<WriteJob[]> {
    const found = await lookUp(this.#store, this.#operation, jobs.map(({ id }) => id));
    const absent = jobs.filter((_, index) => !found[index]);
    this.#operation.skipped += jobs.length - absent.length;
    return absent;
  }
}
