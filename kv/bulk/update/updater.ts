import { allOnceSettled } from "../../../core/promises.ts";
import { shortBackoff } from "../../../core/retry.ts";
import { cut } from "../../../core/bulk/batch.ts";
import { Limiter } from "../../../core/limiter.ts";
import { pause } from "../../../core/timers.ts";
import type { Backend } from "../../database/backend.ts";
import { brokenLimit, RefusedMutations, wasTurnedAway } from "../../database/errors.ts";
import { MAX_CHECKS, MAX_MUTATIONS } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import type { Entry } from "../read/decode_entries.ts";
import { getMany, lookUp } from "../read/get_many.ts";
import type { Selection } from "../read/selection.ts";
import { commit } from "../write/commit.ts";
import { LearnedLimits } from "../write/learned_limits.ts";
import { decide, type EntryUpdate, toCommit, type UpdateFunction } from "./entry_update.ts";
import { MovedKeys } from "./moved_keys.ts";
import { checkFailed, failingChecks, failsAgain, withoutWrongTypes } from "./own_checks.ts";

const MOST_CONFLICTS = 15;

/** Whether a commit's checks held, or why the store did not take it at all. */
type Outcome = boolean | { refusal: unknown };

export function targetTaken(): Error {
  return new Error("The entry was not moved, because its new key is taken");
}

/** Commits changes under checks, and after a conflict asks again about the entries that changed. */
export class Updater {
  readonly #store: Backend;
  readonly #operation: KvOperation;
  readonly #update: UpdateFunction;
  readonly #movedKeys: MovedKeys;
  /** Its `count` limits the checks of a commit, and not the mutations. */
  readonly #limits: LearnedLimits;
  /** The repeat of a commit fails on the first copy's writes, which would look like a conflict. */
  readonly #signed: boolean;
  /** Entries whose own checks are on one key, such as a list in an index, would defeat each other. */
  readonly #turns = new Limiter(1);

  constructor(
    store: Backend,
    operation: KvOperation,
    update: UpdateFunction,
    selection: Selection,
  ) {
    this.#store = store;
    this.#operation = operation;
    this.#update = update;
    this.#movedKeys = new MovedKeys(selection);
    this.#signed = store.lostReplies !== "settled";
    this.#limits = new LearnedLimits(store, MAX_CHECKS, this.#signed);
  }

  /** How many entries fill one commit, beside its receipt. */
  get batchSize(): number {
    return this.#limits.count;
  }

  /** `earlier` has the last try of each entry that is asked about again. */
  async run(entries: Entry[], earlier?: Map<Entry, EntryUpdate>): Promise<void> {
    await this.#apply(await this.#decide(entries, earlier));
  }

  async #decide(entries: Entry[], earlier?: Map<Entry, EntryUpdate>): Promise<EntryUpdate[]> {
    const [store, operation] = [this.#store, this.#operation];
    const changes: EntryUpdate[] = [];
    for (const entry of await this.#movedKeys.others(entries)) {
      operation.stopped.throwIfAborted();
      const change = await decide(store, operation, this.#update, entry, earlier?.get(entry));
      if (change) changes.push(change);
    }
    return await withoutWrongTypes(store, operation, changes);
  }

  async #apply(changes: EntryUpdate[], most: number = this.#fitting(changes)): Promise<void> {
    if (changes.length === 0) return;
    if (most < changes.length) {
      await this.#apply(changes.slice(0, most));
      return await this.#apply(changes.slice(most));
    }
    await this.#settle(changes, await this.#movedKeys.watch(changes, this.#commit(changes)));
  }

  async #settle(changes: EntryUpdate[], outcome: Outcome): Promise<void> {
    if (typeof outcome === "object") {
      if (changes.length === 1) return this.#operation.fail(changes[0].key, outcome.refusal);
      const fitting = this.#fitting(changes);
      return await this.#apply(changes, fitting < changes.length ? fitting : fitting >> 1);
    }
    if (outcome) this.#operation.applied += changes.length;
    else await this.#review(changes);
  }

  /** How many of `changes`, from the first, go in one commit. */
  #fitting(changes: EntryUpdate[]): number {
    const [run] = cut(changes, this.#limits);
    const written = new Set<string>();
    // One mutation is kept free for a receipt.
    let [checkCount, mutationCount] = [0, 1];
    const end = run.findIndex((change) => {
      const { id, alone, isMove, write, deletes, checks, mutations } = change;
      // All checks are made before any write, so two entries would both find one key free.
      const checksWritten = written.has(id) || (isMove && written.has(write!.id)) ||
        checks.some(({ key }) => written.has(key));
      if (deletes) written.add(id);
      if (write) written.add(write.id);
      for (const { key } of mutations) written.add(key);
      checkCount += checksOf(change);
      mutationCount += Number(deletes) + Number(write !== undefined) + mutations.length;
      return checksWritten || alone || checkCount > this.#limits.count ||
        mutationCount > MAX_MUTATIONS;
    });
    return end < 0 ? run.length : Math.max(1, end);
  }

  async #commit(changes: EntryUpdate[]): Promise<Outcome> {
    const operation = this.#operation;
    let wasSent = false;
    try {
      const build = () => (wasSent = true, toCommit(changes));
      const outcome = await commit(this.#store, operation, build, { signed: this.#signed });
      if (typeof outcome === "string") this.#limits.accepted();
      return typeof outcome === "string";
    } catch (cause) {
      if (cause instanceof RefusedMutations) return { refusal: cause.cause };
      const broken = brokenLimit(cause);
      if (!broken) {
        if (wasSent && !wasTurnedAway(cause)) operation.unknown += changes.length;
        throw cause;
      }
      this.#limits.refused(broken, changes, changes.reduce((sum, one) => sum + checksOf(one), 0));
      return { refusal: cause };
    }
  }

  /** A failed check does not say which entry changed, so they are looked up. */
  async #review(changes: EntryUpdate[]): Promise<void> {
    const [store, operation] = [this.#store, this.#operation];
    const moves = changes.filter(({ isMove }) => isMove);
    const [entries, targets, failing] = await Promise.all([
      getMany(store, operation, changes.map(({ key }) => key)),
      lookUp(store, operation, moves.map(({ write }) => write!.id)),
      failingChecks(store, operation, changes),
    ]);
    const taken = new Set(moves.filter((_, index) => targets[index]));
    const [unchanged, changed]: [EntryUpdate[], [EntryUpdate, Entry][]] = [[], []];
    changes.forEach((change, index) => {
      const entry = entries[index];
      const failed = change.checks.filter((check) => failing.has(check));
      if (entry.versionstamp === null) operation.skipped++;
      else if (entry.versionstamp !== change.versionstamp) changed.push([change, entry]);
      else if (taken.has(change)) operation.fail(change.key, targetTaken());
      else if (failed.length === 0) unchanged.push(change);
      else if (failsAgain(change, failed)) operation.fail(change.key, checkFailed());
      else changed.push([Object.assign(change, { failedChecks: failed }), entry]);
    });
    // Nothing changed, so the check that failed wanted a free key: that key was taken and is free
    // again. Smaller commits narrow down which.
    if (unchanged.length === changes.length) {
      const left = unchanged.filter((change) => this.#mayTryAgain(change));
      return await this.#apply(left, Math.ceil(left.length / 2));
    }
    // An entry that changes a second time goes on alone, so that it holds up no other.
    const retries = changed.filter(([change]) => this.#mayTryAgain(change));
    const firsts = new Map(
      retries.filter(([{ conflicts }]) => conflicts === 1).map((
        [change, entry],
      ) => [entry, change]),
    );
    await allOnceSettled([
      this.#apply(unchanged),
      this.run([...firsts.keys()], firsts),
      ...retries.flatMap(([change]) => change.conflicts > 1 ? [this.#retryAlone(change)] : []),
    ]);
  }

  #mayTryAgain(change: EntryUpdate): boolean {
    if (++change.conflicts < MOST_CONFLICTS) return true;
    const what = change.checks.length > 0 ? "the entry, or a key that it checks," : "the entry";
    const reason = `Another writer changed ${what} before each of ${MOST_CONFLICTS} tries`;
    this.#operation.fail(change.key, new Error(reason));
    return false;
  }

  async #retryAlone(earlier: EntryUpdate): Promise<void> {
    await pause(shortBackoff(earlier.conflicts) / 2, this.#operation.stopped);
    const attempt = async () => {
      const [entry] = await getMany(this.#store, this.#operation, [earlier.key]);
      if (entry.versionstamp === null) return void this.#operation.skipped++;
      const changes = await this.#decide([entry], new Map([[entry, earlier]]));
      if (changes.length === 0) return;
      return { changes, outcome: await this.#movedKeys.watch(changes, this.#commit(changes)) };
    };
    const tried = await (earlier.checks.length > 0 ? this.#turns.holding(1, attempt) : attempt());
    if (tried) await this.#settle(tried.changes, tried.outcome);
  }
}

function checksOf({ isMove, checks }: EntryUpdate): number {
  return 1 + Number(isMove) + checks.length;
}
