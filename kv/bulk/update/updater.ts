import { allOnceSettled } from "../../../core/all_once_settled.ts";
import { shortBackoff } from "../../../core/backoff.ts";
import { cut } from "../../../core/bulk/batch.ts";
import { pause } from "../../../core/pause.ts";
import type { Backend } from "../../database/backend.ts";
import { brokenLimit, RefusedMutations, wasTurnedAway } from "../../database/errors.ts";
import { MAX_CHECKS } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import type { Entry } from "../read/decode_entries.ts";
import { getMany, stampsOf } from "../read/get_many.ts";
import type { Selection } from "../read/selection.ts";
import { commit } from "../write/commit.ts";
import { LearnedLimits } from "../write/learned_limits.ts";
import { decide, type EntryUpdate, toCommit, type UpdateFunction } from "./entry_update.ts";
import { MovedKeys } from "./moved_keys.ts";

const MOST_CONFLICTS = 15;

export function targetTaken(): Error {
  return new Error("The entry was not moved, because its new key is taken");
}

/** Commits changes under checks, and after a conflict asks again about the entries that changed. */
export class Updater {
  readonly #store: Backend;
  readonly #operation: KvOperation;
  readonly #update: UpdateFunction;
  readonly #movedKeys: MovedKeys;
  /** Its count is of checks. */
  readonly #limits: LearnedLimits;
  /** The repeat of a commit fails on the first copy's writes, which would look like a conflict. */
  readonly #signed: boolean;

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

  async run(entries: Entry[], conflicts = 0): Promise<void> {
    const changes: EntryUpdate[] = [];
    for (const entry of await this.#movedKeys.others(entries)) {
      this.#operation.stopped.throwIfAborted();
      const change = await decide(this.#store, this.#operation, this.#update, entry, conflicts);
      if (change) changes.push(change);
    }
    await this.#apply(changes);
  }

  async #apply(changes: EntryUpdate[], most: number = this.#fitting(changes)): Promise<void> {
    if (changes.length === 0) return;
    if (most < changes.length) {
      await this.#apply(changes.slice(0, most));
      return await this.#apply(changes.slice(most));
    }
    const outcome = await this.#movedKeys.watch(changes, this.#commit(changes));
    if (outcome instanceof Refused) {
      if (changes.length === 1) return this.#operation.fail(changes[0].key, outcome.cause);
      const fitting = this.#fitting(changes);
      return await this.#apply(changes, fitting < most ? fitting : most >> 1);
    }
    if (outcome) this.#operation.applied += changes.length;
    else await this.#review(changes);
  }

  /** How many of `changes`, from the first, go in one commit. */
  #fitting(changes: EntryUpdate[]): number {
    const [run] = cut(changes, this.#limits);
    const targets = new Set<string>();
    // Two moves to one key would both find it free.
    const end = run.findIndex(({ alone, target, write }, index) => {
      const isRepeat = target && targets.size === targets.add(write!.id).size;
      return isRepeat || alone || index + 1 + targets.size > this.#limits.count;
    });
    return end < 0 ? run.length : Math.max(1, end);
  }

  async #commit(changes: EntryUpdate[]): Promise<boolean | Refused> {
    const operation = this.#operation;
    let wasSent = false;
    try {
      const build = () => (wasSent = true, toCommit(changes));
      const outcome = await commit(this.#store, operation, build, { signed: this.#signed });
      if (typeof outcome === "string") this.#limits.accepted();
      return typeof outcome === "string";
    } catch (cause) {
      if (cause instanceof RefusedMutations) return new Refused("", { cause: cause.cause });
      const broken = brokenLimit(cause);
      if (!broken) {
        if (wasSent && !wasTurnedAway(cause)) operation.unknown += changes.length;
        throw cause;
      }
      this.#limits.refused(broken, changes, changes.length + changes.filter(isMove).length);
      return new Refused("", { cause });
    }
  }

  /** A failed check does not say which entry changed, so they are looked up. */
  async #review(changes: EntryUpdate[]): Promise<void> {
    const [store, operation] = [this.#store, this.#operation];
    const moves = changes.filter(isMove);
    const [entries, targets] = await Promise.all([
      getMany(store, operation, changes.map(({ key }) => key)),
      moves.length > 0 ? stampsOf(store, operation, moves.map(({ write }) => write!.id)) : [],
    ]);
    const taken = new Set(moves.filter((_, index) => targets[index].exists));
    moves.forEach((move, index) => move.target = targets[index]);
    const [unchanged, changed]: [EntryUpdate[], [EntryUpdate, Entry][]] = [[], []];
    changes.forEach((change, index) => {
      const entry = entries[index];
      if (entry.versionstamp === null) operation.skipped++;
      else if (entry.versionstamp !== change.versionstamp) changed.push([change, entry]);
      else if (taken.has(change)) operation.fail(change.key, targetTaken());
      else unchanged.push(change);
    });
    // No entry changed, so the check that failed was on the new key of a move: that key was taken
    // and is free again, or holds an expired entry. Smaller commits narrow down which.
    if (unchanged.length === changes.length) {
      const left = unchanged.filter((change) => this.#mayTryAgain(change));
      return await this.#apply(left, Math.ceil(left.length / 2));
    }
    // An entry that changes a second time goes on alone, so that it holds up no other.
    const retries = changed.filter(([change]) => this.#mayTryAgain(change));
    await allOnceSettled([
      this.#apply(unchanged),
      this.run(retries.flatMap(([{ conflicts }, entry]) => conflicts === 1 ? [entry] : []), 1),
      ...retries.flatMap(([change]) => change.conflicts > 1 ? [this.#retryAlone(change)] : []),
    ]);
  }

  #mayTryAgain(change: EntryUpdate): boolean {
    if (++change.conflicts < MOST_CONFLICTS) return true;
    const reason = `Another writer changed the entry before each of ${MOST_CONFLICTS} tries`;
    this.#operation.fail(change.key, new Error(reason));
    return false;
  }

  async #retryAlone({ key, conflicts }: EntryUpdate): Promise<void> {
    await pause(shortBackoff(conflicts) / 2, this.#operation.stopped);
    const [entry] = await getMany(this.#store, this.#operation, [key]);
    if (entry.versionstamp === null) this.#operation.skipped++;
    else await this.run([entry], conflicts);
  }
}

/** The store did not take the changes as they are, for the reason in `cause`. */
class Refused extends Error {}

function isMove({ target }: EntryUpdate): boolean {
  return target !== undefined;
}
