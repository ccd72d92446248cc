// Deno reports all of these by message alone: from the runtime as a TypeError, and from a KV
// Connect server as the text of a 4xx reply.
import { refusal } from "../../core/failure.ts";
import { KvStoreError } from "./kv_store_error.ts";

/** A remote's failure that may be temporary, so that a retry may succeed. */
export class TransientError extends Error {
  /**
   * "no" if the server cannot have acted on the request, and "later" if someone stopped waiting for
   * it, so that it may yet be carried out.
   */
  readonly ran: "no" | "maybe" | "later";

  constructor(message: string, ran: TransientError["ran"]) {
    super(message);
    this.ran = ran;
  }
}

/** Deno's own API did not take some of a commit's mutations, so nothing was sent. */
export class RefusedMutations extends TypeError {
  /** Why, by each one's place in the commit. */
  readonly reasons: Map<number, unknown>;

  constructor(reasons: Map<number, unknown>) {
    const [cause] = reasons.values();
    super((cause as Error)?.message, { cause });
    this.reasons = reasons;
  }
}

/** A limit that a commit broke. `max` is there when the store named it. */
export interface BrokenLimit {
  measure: "count" | "bytes" | "keyBytes" | "entry";
  max?: number;
}

const LIMITS: [BrokenLimit["measure"], RegExp][] = [
  ["count", /too many (mutations|checks)/i],
  ["keyBytes", /total key size too large/i],
  ["bytes", /total mutation size too large|atomic write is too large|\(status=413/i],
  ["entry", /\b(key|value) (too large|exceeds the)/i],
];

const NOT_APPLIED = /\(status=4\d\d|fetch metadata|writes are disabled|database is closed/i;

export function brokenLimit(error: unknown): BrokenLimit | undefined {
  if (error instanceof KvStoreError && error.outcomeUnknown) return undefined;
  const message = error instanceof Error ? error.message : "";
  const measure = LIMITS.find(([, pattern]) => pattern.test(message))?.[0];
  return measure && { measure, max: Number(/\(max (\d+)/.exec(message)?.[1]) || undefined };
}

/** Another handle was writing to the same file. Nothing was applied. */
export function isLocked(error: unknown): boolean {
  return error instanceof Error && error.message.includes("database is locked");
}

/** A remote could not be reached for a while. Nothing was applied. */
export function isUnavailable(error: unknown): boolean {
  return error instanceof KvStoreError && error.code === "UNAVAILABLE";
}

/** The transient failure because of which a remote's reply to a commit never came, if any. */
export function lostReply(error: unknown): TransientError | undefined {
  if (error instanceof KvStoreError && error.cause instanceof TransientError) return error.cause;
}

/** Whether a commit that failed with `error` is known to have changed nothing. */
export function wasTurnedAway(error: unknown): boolean {
  if (error instanceof KvStoreError && error.outcomeUnknown) return false;
  return error instanceof Deno.errors.BadResource || error instanceof Deno.errors.NotCapable ||
    isLocked(error) || isSettled(error) ||
    (error instanceof Error && NOT_APPLIED.test(error.message));
}

/**
 * kvkit's stores pass a client's error on only when nothing ran. Otherwise they throw
 * OUTCOME_UNKNOWN.
 */
function isSettled(error: unknown): boolean {
  return error instanceof Error &&
    (error.name === "ReplyError" || Reflect.get(error, "outcomeUnknown") === false);
}

/** Rewords the failures whose own message does not name the cause. */
export function explain(error: unknown): unknown {
  if (error instanceof Deno.errors.BadResource) {
    return new Deno.errors.BadResource("The Deno KV store is closed", { cause: error });
  }
  if (error instanceof Error && /deserialize/i.test(error.message)) {
    return refusal(
      `Deno ${Deno.version.deno} cannot read a value in this store, most likely because a newer ` +
        "Deno wrote it. Write with the Deno version that will read.",
      { cause: error },
    );
  }
  return error;
}

/** What Deno's own store throws once it has been closed. */
export function closedError(): Error {
  return new Deno.errors.BadResource("Bad resource ID");
}
