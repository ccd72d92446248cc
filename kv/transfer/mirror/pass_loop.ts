// The loop that a follower and a recorder share: one state of the source after another.
import { backoff } from "../../../core/retry.ts";
import { BulkError } from "../../../core/bulk/bulk_error.ts";
import { Operation } from "../../../core/bulk/operation.ts";
import type { BulkOptions, MultiResult } from "../../../core/bulk/types.ts";
import { monotonicNow, pause } from "../../../core/timers.ts";
import { otel } from "../../../core/telemetry/otel.ts";
import type { KvOperation } from "../../bulk/options.ts";
import type { Backend } from "../../database/backend.ts";
import { KvStoreError, type KvStoreErrorCode } from "../../database/kv_store_error.ts";
import type { ChangeFeed, Changes } from "../../database/reader.ts";
import { changeFeedOf, type FeedOptions } from "./change_feed.ts";

/** The time from one pass to the next, unless the source asks for more. */
const INTERVAL_MS = 1000;
/** A source that must be read whole is left alone for at least this long, and 90% of the time. */
const WHOLE_REST_MS = 10_000;
const WHOLE_REST_FACTOR = 9;
/** A pass this short shows that the copy is up to date. */
const CAUGHT_UP_MS = 1000;
/** Faults that a retry cannot fix. */
const LASTING: KvStoreErrorCode[] = ["DAMAGED", "EVICTING_SERVER", "NEWER_FORMAT", "NOT_DURABLE"];

/** One pass of a copy that follows its source, or of a backup. */
export interface FollowPass {
  /** Entries written. */
  count: number;
  /** Entries deleted. */
  deleted: number;
  /** Messages that were added, changed or removed. Absent unless the queue is carried. */
  messages?: number;
  /** How long it took, in milliseconds. */
  duration: number;
  /** It compared every entry, and not only those that had changed. */
  whole: boolean;
  /** More passes would not make the last one shorter, so this is the time to stop the app. */
  caughtUp: boolean;
  /** When the source was in the state that this pass carried. Absent if it failed. */
  at?: Date;
  /** A backup's word on its source, such as that it was wiped, rolled back or replaced. */
  warning?: string;
  /** Why it failed, as in an outage. It is then tried again, whole. */
  error?: Error;
}

export interface PassSettings extends BulkOptions {
  /** Its abort asks for the last pass. */
  follow: AbortSignal;
  onPass?(pass: FollowPass): void;
}

/** What a pass did. */
export interface PassOutcome extends Pick<FollowPass, "messages" | "warning"> {
  result: MultiResult & { skipped: number; deleted: number };
  at: Date;
}

/** What takes each state of the source. */
export interface PassConsumer {
  readonly kind: "follow" | "backup";
  take(changes: Changes, operation: KvOperation, isLast: boolean): Promise<PassOutcome>;
  /** Whether a fault that the loop would try again is final for this consumer. */
  endsOn(fault: unknown): boolean;
}

/** Makes pass after pass until `follow` aborts, and then one more. */
export class PassLoop {
  readonly #source: Backend;
  readonly #feedOptions: FeedOptions;
  readonly #consumer: PassConsumer;
  readonly #settings: PassSettings;
  readonly #total = { count: 0, deleted: 0, expired: 0 };
  #skippedAtFirst?: number;
  /** The counts of the passes that failed, taken from their BulkErrors. */
  #applied = 0;
  #feed?: ChangeFeed;
  /** A failure before this is taken for a wrong setting, and not for an outage. */
  #hasBegun = false;
  #callbackThrew = false;

  constructor(source: Backend, feed: FeedOptions, consumer: PassConsumer, settings: PassSettings) {
    this.#source = source;
    this.#feedOptions = feed;
    this.#consumer = consumer;
    const { onProgress } = settings;
    this.#settings = { ...settings, onProgress: onProgress && this.watched(onProgress) };
  }

  /** Wraps a user's callback, so that what it throws is not taken for an outage. */
  watched<Argument, Result>(callback: (argument: Argument) => Result): typeof callback {
    return (argument) => {
      try {
        return callback(argument);
      } catch (error) {
        this.#callbackThrew = true;
        throw error;
      }
    };
  }

  /** Gives the last pass's result, with the counts of all. */
  async run(): Promise<MultiResult> {
    await using _feed = { [Symbol.asyncDispose]: () => this.#dropFeed() };
    const { follow, signal, timeout = 30 } = this.#settings;
    const wake = signal ? AbortSignal.any([follow, signal]) : follow;
    using age = otel &&
      new (await import("./pass_age.ts")).PassAge(this.#consumer.kind, this.#settings);
    let giveUpAt: number | undefined;
    let lastDuration = Infinity;
    for (let failures = 0;;) {
      const isLast = follow.aborted;
      const startedAt = monotonicNow();
      if (isLast) giveUpAt ??= startedAt + timeout * 1000;
      const pass = await this.#pass(isLast).catch((error: BulkError) => error);
      const duration = monotonicNow() - startedAt;
      if (pass instanceof BulkError) {
        if (!this.#isTransient(pass.cause) || monotonicNow() > (giveUpAt ?? Infinity)) {
          throw this.#failure(pass.cause, pass);
        }
        this.#applied += pass.applied;
        await this.#dropFeed();
        const error = pass.cause as Error;
        this.#report({ count: 0, deleted: 0, duration, whole: false, caughtUp: false, error });
        const rest = Math.max(backoff(++failures), isLast ? 0 : Math.min(duration, WHOLE_REST_MS));
        await pause(rest, isLast ? signal : wake);
        continue;
      }
      failures = 0;
      age?.noteGoodPass();
      const { result, tracksChanges, ...facts } = pass;
      // No later pass would bring a key that failed. A backup of all the others is still of use.
      const goesOn = result.ok || this.#consumer.kind === "backup";
      const isShrinking = duration > CAUGHT_UP_MS && duration < lastDuration / 2;
      const caughtUp = goesOn && (!tracksChanges || (!pass.whole && !isShrinking));
      lastDuration = duration;
      this.#report({ count: result.count, deleted: result.deleted, duration, caughtUp, ...facts });
      if (isLast || !goesOn) {
        const { expired, ...total } = this.#total;
        return {
          ...result,
          ...total,
          skipped: this.#skippedAtFirst,
          ...expired > 0 && { expired },
        };
      }
      if (caughtUp) await pause(this.#restAfter(duration, tracksChanges), wake);
    }
  }

  /** Forgets what has changed, so that any further pass is whole. */
  async #dropFeed(): Promise<void> {
    const feed = this.#feed;
    this.#feed = undefined;
    await feed?.[Symbol.asyncDispose]();
  }

  #pass(isLast: boolean) {
    const operation = new Operation<Deno.KvKey>(this.#settings);
    return operation.run(async () => {
      this.#feed ??= changeFeedOf(this.#source, { ...this.#feedOptions, isOnce: isLast });
      await using changes = await this.#feed.next(operation);
      const outcome = await this.#consumer.take(changes, operation, isLast);
      this.#hasBegun = true;
      this.#total.count += outcome.result.count;
      this.#total.deleted += outcome.result.deleted;
      this.#total.expired += operation.expired;
      this.#skippedAtFirst ??= outcome.result.skipped;
      return { ...outcome, whole: !changes.changed, tracksChanges: changes.tracksChanges };
    }).finally(() => this.#hasBegun ||= operation.applied + operation.skipped > 0);
  }

  #restAfter(duration: number, tracksChanges: boolean): number {
    if (!tracksChanges) return Math.max(WHOLE_REST_MS, duration * WHOLE_REST_FACTOR);
    return this.#source.pollMs ?? Math.max(INTERVAL_MS / 4, INTERVAL_MS - duration);
  }

  /** Whether waiting could mend it. */
  #isTransient(fault: unknown): boolean {
    return this.#hasBegun && !this.#settings.signal?.aborted && !this.#callbackThrew && !(
      this.#consumer.endsOn(fault) || fault instanceof Deno.errors.BadResource ||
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
}
