import { backoff } from "../../../core/backoff.ts";
import { BulkError } from "../../../core/bulk/bulk_error.ts";
import { Operation } from "../../../core/bulk/operation.ts";
import type { BulkOptions, MultiResult } from "../../../core/bulk/types.ts";
import { pause } from "../../../core/pause.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { countSelected } from "../../bulk/read/count_selected.ts";
import { getMany, lookUp } from "../../bulk/read/get_many.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { LatestCommit } from "../../bulk/write/committer.ts";
import type { Backend } from "../../database/backend.ts";
import { KvStoreError, type KvStoreErrorCode } from "../../database/kv_store_error.ts";
import type { ChangeFeed } from "../../database/reader.ts";
import { pairKeys } from "../compare/pairs.ts";
import type { RestoreOptions } from "../restore.ts";
import { changeFeedOf } from "./change_feed.ts";
import { Mirror } from "./mirror.ts";
import { mirrorStore, SuspectSource } from "./mirror_store.ts";

/** The least time between two passes, unless the source asks for more. */
const REST_MS = 1000;
/** A source that must be read whole is left alone for at least this long, and 90% of the time. */
const WHOLE_REST_MS = 10_000;
const WHOLE_REST_FACTOR = 9;
/** A pass this short shows that the copy is up to date. */
const CAUGHT_UP_MS = 1000;
/** A source is not suspected of having lost its data if fewer entries than this have gone. */
const FEW_ENTRIES = 10;
/** Faults that a retry cannot fix. */
const LASTING: KvStoreErrorCode[] = [
  "DAMAGED",
  "DATABASE_GONE",
  "EVICTING_SERVER",
  "NEWER_FORMAT",
  "NOT_DURABLE",
];

/** One pass of a copy that follows its source. */
export interface FollowPass {
  /** Entries written. */
  count: number;
  /** Entries deleted. */
  deleted: number;
  /** How long it took, in milliseconds. */
  duration: number;
  /** It compared every entry, and not only those that had changed. */
  whole: boolean;
  /** More passes would not make the last one shorter, so this is the time to stop the app. */
  caughtUp: boolean;
  /** Why it failed, as in an outage. It is then tried again, whole. */
  error?: Error;
}

export interface FollowSettings extends BulkOptions, RestoreOptions {
  follow: AbortSignal;
  allowEmpty?: boolean;
  onPass?(pass: FollowPass): void;
}

/** Mirrors `from` into `to`, pass after pass, until `follow` aborts, and then once more. */
export class Follower implements AsyncDisposable {
  readonly #from: Backend;
  readonly #to: Backend;
  readonly #selection: Selection;
  readonly #settings: FollowSettings;
  readonly #total = { count: 0, skipped: 0, deleted: 0, expired: 0 };
  /** The counts of the passes that failed, taken from their BulkErrors. */
  #applied = 0;
  #feed?: ChangeFeed;
  /** A failure before this is taken for a wrong setting, and not for an outage. */
  #hasBegun = false;
  #hasMirrored = false;
  #latestCommit?: LatestCommit;
  /** The destination's number as the latest whole pass began. */
  #possibleRollbacks?: number;
  #callbackThrew = false;

  constructor(from: Backend, to: Backend, selection: Selection, settings: FollowSettings) {
    const { expireIn, onDelete, onProgress } = settings;
    this.#from = from;
    this.#to = to;
    this.#selection = selection;
    this.#settings = {
      ...settings,
      expireIn: typeof expireIn === "function" ? this.#watched(expireIn) : expireIn,
      onDelete: onDelete && this.#watched(onDelete),
      onProgress: onProgress && this.#watched(onProgress),
    };
  }

  /** A failed key ends it at once, since no later pass would bring that key. */
  async run(): Promise<MultiResult> {
    const { follow, signal, timeout = 30 } = this.#settings;
    const wake = signal ? AbortSignal.any([follow, signal]) : follow;
    let giveUpAt: number | undefined;
    let lastDuration = Infinity;
    for (let failures = 0;;) {
      const isLast = follow.aborted;
      const startedAt = performance.now();
      if (isLast) giveUpAt ??= startedAt + timeout * 1000;
      const pass = await this.#pass(isLast).catch((error: BulkError) => error);
      const duration = performance.now() - startedAt;
      if (pass instanceof BulkError) {
        if (!this.#isTransient(pass.cause) || performance.now() > (giveUpAt ?? Infinity)) {
          throw this.#failure(pass.cause, pass);
        }
        this.#applied += pass.applied;
        await this[Symbol.asyncDispose]();
        const error = pass.cause as Error;
        this.#report({ count: 0, deleted: 0, duration, whole: false, caughtUp: false, error });
        const rest = Math.max(backoff(++failures), isLast ? 0 : Math.min(duration, WHOLE_REST_MS));
        await pause(rest, isLast ? signal : wake);
        continue;
      }
      failures = 0;
      const { result, whole, tracksChanges } = pass;
      const isShrinking = duration > CAUGHT_UP_MS && duration < lastDuration / 2;
      const caughtUp = result.ok && (!tracksChanges || (!whole && !isShrinking));
      lastDuration = duration;
      this.#report({ count: result.count, deleted: result.deleted, duration, whole, caughtUp });
      if (isLast || !result.ok) {
        const { expired, ...total } = this.#total;
        return { ...result, ...total, ...expired > 0 && { expired } };
      }
      if (caughtUp) await pause(this.#restAfter(duration, tracksChanges), wake);
    }
  }

  /** Forgets what has changed, so that any further pass is whole. */
  async [Symbol.asyncDispose](): Promise<void> {
    const feed = this.#feed;
    this.#feed = this.#latestCommit = undefined;
    await feed?.[Symbol.asyncDispose]();
  }

  #pass(isLast: boolean) {
    const operation = new Operation<Deno.KvKey>(this.#settings);
    return operation.run(async () => {
      const selection = this.#selection;
      this.#feed ??= changeFeedOf(this.#from, selection.bounds);
      await using changes = await this.#feed.next(operation);
      const { source, changed, tracksChanges } = changes;
      const keepsExpiry = this.#hasMirrored && !source.traits.showsExpiry;
      const mirror = new Mirror(this.#to, operation, { ...this.#settings, keepsExpiry });
      const destination = this.#to;
      if (changed) {
        const keys = this.#checkingDestination(selected(changed, selection), operation, isLast);
        await mirror.write(pairKeys(keys, source, destination, operation));
        await source.verify();
        await mirror.deleteRest();
      } else {
        this.#possibleRollbacks = destination.possibleRollbacks?.();
        await this.#checkSource(operation);
        await mirrorStore(source, mirror, selection, this.#settings.allowEmpty);
      }
      if (destination.possibleRollbacks?.() !== this.#possibleRollbacks) {
        throw new Error("The destination may have restarted, and lost what was written to it");
      }
      const result = mirror.result();
      this.#total.count += result.count;
      this.#total.deleted += result.deleted;
      this.#total.expired += operation.expired;
      if (!this.#hasMirrored) this.#total.skipped = result.skipped;
      this.#hasMirrored = true;
      this.#latestCommit = mirror.latestCommit ?? (changed && this.#latestCommit);
      return { result, whole: !changed, tracksChanges };
    }).finally(() =>
      this.#hasBegun ||= this.#hasMirrored || operation.applied + operation.skipped > 0
    );
  }

  /**
   * A destination that restarts between two passes may lose its newest commits, and no request
   * fails. So before more is written on top of them, and at the end, the latest is looked for.
   */
  async *#checkingDestination(
    changed: AsyncIterable<string[]>,
    operation: KvOperation,
    isLast: boolean,
  ): AsyncGenerator<string[]> {
    let unchecked = this.#latestCommit;
    const check = async () => {
      if (!unchecked) return;
      const { key, versionstamp, isDelete } = unchecked;
      unchecked = undefined;
      const [entry] = await lookUp(this.#to, operation, [key]);
      if (entry ? entry.versionstamp >= versionstamp : isDelete) return;
      throw new Error("The destination has lost what was written to it");
    };
    // Entries that expire leave nothing to look for, but any read finds a rollback or an outage.
    if (isLast) await (unchecked ? check() : getMany(this.#to, operation, [["kvkit-probe"]]));
    for await (const keys of changed) {
      if (keys.length > 0) await check();
      yield keys;
    }
  }

  /** A server that restarts without its data must not take its standby copy with it. */
  async #checkSource(operation: KvOperation): Promise<void> {
    if (!this.#hasBegun || this.#settings.allowEmpty || !this.#from.index) return;
    const left = await countSelected(this.#from, operation, this.#selection);
    const copied = await countSelected(this.#to, operation, this.#selection);
    if (left >= copied / 2 || copied - left < FEW_ENTRIES) return;
    throw new SuspectSource(
      `The source has ${left} entries and its copy ${copied}, so it may have lost its data. ` +
        "The copy was left as it is; start again to mirror the source anyway",
    );
  }

  #restAfter(duration: number, tracksChanges: boolean): number {
    if (!tracksChanges) return Math.max(WHOLE_REST_MS, duration * WHOLE_REST_FACTOR);
    return this.#from.pollMs ?? REST_MS;
  }

  /** Whether waiting could mend it. */
  #isTransient(fault: unknown): boolean {
    return this.#hasBegun && !this.#settings.signal?.aborted && !this.#callbackThrew && !(
      fault instanceof SuspectSource || fault instanceof Deno.errors.BadResource ||
      fault instanceof Deno.errors.NotCapable ||
      (fault instanceof KvStoreError && LASTING.includes(fault.code))
    );
  }

  #report(pass: FollowPass): void {
    try {
      this.#settings.onPass?.(pass);
    } catch (error) {
      throw this.#failure(error);
    }
  }

  #failure(cause: unknown, pass?: BulkError): BulkError {
    const { applied = 0, unknown = 0, failedKeys = [], errors = [] } = pass ?? {};
    const earlier = this.#applied + this.#total.count + this.#total.deleted;
    return new BulkError(cause, { applied: earlier + applied, unknown, failedKeys, errors });
  }

  #watched<Argument, Result>(callback: (argument: Argument) => Result): typeof callback {
    return (argument) => {
      try {
        return callback(argument);
      } catch (error) {
        this.#callbackThrew = true;
        throw error;
      }
    };
  }
}

/** A feed knows only the bounds of a selection. */
async function* selected(
  pages: AsyncIterable<string[]>,
  selection: Selection,
): AsyncGenerator<string[]> {
  for await (const keys of pages) yield keys.filter((key) => selection.includes(key));
}
