// Upstash's limits on a request and its reply, and how commands are cut to stay within them.
import { chunk, cutByWeight } from "../../core/chunk.ts";
import { serverError, UpstashRedisError, withOutcome } from "../upstash_redis_error.ts";
import type { EncodedCommand, RestRequest } from "./rest_request.ts";

/** A tenth of a second's work for most plans, which delay commands beyond 10,000 a second. */
export const MOST_COMMANDS = 1000;
// The documented limit is "10MB", which may be decimal or binary. Requests stay under the smaller,
// and only one over the larger is known to have been refused.
const SMALLER_LIMIT = 10_000_000;
const LARGER_LIMIT = 10 * 1024 * 1024;
// A UTF-16 unit is at most three bytes of UTF-8, so text of this length fits without measuring.
const LONGEST_BODY = Math.floor(SMALLER_LIMIT / 3) - 2;

const SIZE_EXCEEDED = /max request size exceeded/;
const REPLY_TOO_LARGE = "The reply is too large: ";

/** Cuts commands into parts that each fit in a request. */
export function cutToFit<Item extends EncodedCommand>(commands: Item[]): Item[][] {
  if (commands.length === 1) return [commands];
  return cutByWeight(
    commands,
    () => 1 / MOST_COMMANDS,
    ({ json }) => (json.length + 1) / LONGEST_BODY,
  );
}

/** Cuts reads whose reply was too large into parts whose replies should be half the limit. */
export function cutSmaller<Item>(reads: Item[], tooLarge: UpstashRedisError): Item[][] {
  const excess = figure("Actual", tooLarge.message) / figure("Limit", tooLarge.message);
  const size = Math.max(1, Math.floor(reads.length / (2 * Math.max(1, excess || 1))));
  return [...chunk(reads, size)];
}

/**
 * Whether the server's `message` refuses the reply to `request`, whose commands have then run.
 * Upstash has the same words for a request that is too large, so only its size tells them apart.
 */
export function refusesReply(message: string, { body = "" }: RestRequest): boolean {
  if (!SIZE_EXCEEDED.test(message)) return false;
  const sent = typeof body === "string" ? new TextEncoder().encode(body) : body;
  return sent.length <= (figure("Limit", message) || LARGER_LIMIT);
}

export function replyTooLarge(message: string, status?: number): UpstashRedisError {
  return new UpstashRedisError("COMMAND_FAILED", REPLY_TOO_LARGE + message, { status });
}

export function isReplyTooLarge(error: UpstashRedisError): boolean {
  return error.message.startsWith(REPLY_TOO_LARGE);
}

/** The error for one command's `{ error }` in a batch that the server accepted. */
export function batchEntryError(message: string, { readOnly }: EncodedCommand): UpstashRedisError {
  return SIZE_EXCEEDED.test(message)
    ? withOutcome(replyTooLarge(message), !readOnly)
    : serverError(message);
}

function figure(label: "Limit" | "Actual", message: string): number {
  return Number(new RegExp(`${label}: (\\d+)`).exec(message)?.[1]);
}
