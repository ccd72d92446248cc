import { allOnceSettled } from "../../../core/all_once_settled.ts";
import { backoff } from "../../../core/backoff.ts";
import { cut } from "../../../core/bulk/batch.ts";
import { pause } from "../../../core/pause.ts";
import { compact } from "../../database/codec/compact.ts";
import { MAX_CHECKS } from "../../database/limits.ts";
import type { Entry } from "../read/decode_entries.ts";
import { getMany, stampsOf } from "../read/get_many.ts";
import type { Selection } from "../read/selection.ts";
import { brokenLimit, wasTurnedAway } from "../../database/errors.ts";
import { readerOf } from "../../backends/reader_of.ts";
import type { KvOperation } from "../options.ts";
import { commit } from "../write/commit.ts";
import { LearnedLimits } from "../write/learned_limits.ts";
import { MovedKeys } from "./moved_keys.ts";
import { addTo, decide, type EntryUpdate, type UpdateFunction } from "./entry_update.ts";
import { UpdateReceipts } from "./receipts.ts";

const MOST_CONFLICTS = 15;
/** The other writer is done in a moment, where a server is gone for a while. */
const BACKOFF_SCALE = 0.05;

export function targetTaken(): Error {
  return new Error("The entry was not moved, because its new key is taken");
}

/** Commits changes under checks, and after a conflict asks again about the entries that changed. */
export class Updater implements AsyncDisposable {
  readonly #kv: Deno.Kv;
  readonly #operation: KvOperation;
  readonly #update: UpdateFunction;
  readonly #movedKeys: MovedKeys;
  /** Its count is of checks. */
  readonly #limits = new LearnedLimits(MAX_CHECKS);
  readonly #receipts?: UpdateReceipts;

  constructor(kv: Deno.Kv, operation: KvOperation, update: UpdateFunction, selection: Selection) {
    this.#kv = kv;
    this.#operation = operation;
    this.#update = update;
    this.#movedKeys = new MovedKeys(selection);
    if (!readerOf(kv).capabilities.commitsOnce) this.#receipts = new UpdateReceipts(kv, operation);
  }

  async run(entries: Entry[], conflicts = 0): Promise<void> {
    const changes: EntryUpdate[] = [];
    for (const entry of await this.#movedKeys.others(entries)) {
      this.#operation.stopped.throwIfAborted();
      const change = await decide(this.#operation, this.#update, entry, conflicts);
      if (change) changes.push(change);
    }
    await this.#apply(changes);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#receipts?.[Symbol.asyncDispose]();
  }

  async #apply(changes: EntryUpdate[], most: number = this.#fitting(changes)): Promise<void> {
    if (changes.length === 0) return;
    if (most < changes.length) {
      await this.#apply(changes.slice(0, most));
      return await this.#apply(changes.slice(most));
    }
    const outcome = await this.#movedKeys.watch(changes, this.#commit(changes));
    if (outcome instanceof Refused) {
      if (changes.length === 1) return await this.#compactOrFail(changes[0], outcome.cause);
      const fitting = this.#fitting(changes);
      return await this.#apply(changes, fitting < most ? fitting : most >> 1);
    }
    if (outcome) this.#operation.applied += changes.length;
    else await this.#review(changes);
  }

  /** A value that came out of the store may fit again only in its fewest bytes. */
  async #compactOrFail(change: EntryUpdate, reason: unknown): Promise<void> {
    const { key, write } = change;
    if (!write || write.isCompact || brokenLimit(reason)?.measure !== "entry") {
      return this.#operation.fail(key, reason);
    }
    [write.value, write.isCompact] = [compact(write.value), true];
    await this.#apply([change]);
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
    using receipt = this.#receipts?.issue();
    let wasSent = false;
    try {
      const { ok } = await commit(this.#kv, operation, () => {
        const atomic = this.#kv.atomic();
        try {
          for (const change of changes) addTo(atomic, change);
        } catch (cause) {
          throw new Refused("", { cause });
        }
        receipt?.addTo(atomic);
        wasSent = true;
        return atomic;
      });
      if (ok) this.#limits.accepted();
      return ok || (await receipt?.wasWritten().catch(throwInDoubt) ?? false);
    } catch (cause) {
      if (cause instanceof Refused) return cause;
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
    const [kv, operation] = [this.#kv, this.#operation];
    const moves = changes.filter(isMove);
    const [entries, targets] = await Promise.all([
      getMany(kv, operation, changes.map(({ key }) => key)),
      moves.length > 0 ? stampsOf(kv, operation, moves.map(({ write }) => write!.key)) : [],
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
    await pause(backoff(conflicts) * BACKOFF_SCALE, this.#operation.stopped);
    const [entry] = await getMany(this.#kv, this.#operation, [key]);
    if (entry.versionstamp === null) this.#operation.skipped++;
    else await this.run([entry], conflicts);
  }
}

/** The store did not take the changes as they are, for the reason in `cause`. */
class Refused extends Error {}

function isMove({ target }: EntryUpdate): boolean {
  return target !== undefined;
}

/** Whatever kept the receipt from being read, the commit itself was not turned away. */
function throwInDoubt(cause: unknown): never {
  throw new Error("A commit could not be told from its own repeat", { cause });
}
