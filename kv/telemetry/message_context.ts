// A message carries the span that enqueued it in a trailer behind its value. V8 stops reading at the
// value's end, so a listener that knows nothing of trailers, Deno's included, gets the same value.
import type { SpanContext } from "../../core/telemetry/otel.ts";
import type { Commit } from "../database/backend.ts";
import { checkCommit } from "../database/check_limits.ts";
import { fromByteText, toByteText } from "../database/codec/byte_text.ts";
import { MAX_VALUE_BYTES } from "../database/limits.ts";

const MARK = "\xffotel";
const TRACEPARENT = /^00-([0-9a-f]{32})-([0-9a-f]{16})-01$/;
const TRAILER_BYTES = MARK.length + 55;

/** As W3C's header spells a sampled span. */
export function toTraceparent({ traceId, spanId }: SpanContext): string {
  return `00-${traceId}-${spanId}-01`;
}

export function fromTraceparent(text: string): SpanContext | undefined {
  const [, traceId, spanId] = TRACEPARENT.exec(text) ?? [];
  return traceId ? { traceId, spanId, traceFlags: 1, isRemote: true } : undefined;
}

/** A payload that has no room for a trailer goes without. */
export function withTrailer(payload: Uint8Array, context: SpanContext): Uint8Array {
  if (payload.length + TRAILER_BYTES > MAX_VALUE_BYTES) return payload;
  const whole = new Uint8Array(payload.length + TRAILER_BYTES);
  whole.set(payload);
  whole.set(fromByteText(MARK + toTraceparent(context)), payload.length);
  return whole;
}

export function withTrailers(commit: Commit, context: SpanContext): Commit {
  const enqueues = commit.enqueues.map((message) => (
    { ...message, payload: withTrailer(message.payload, context) }
  ));
  try {
    checkCommit({ ...commit, enqueues });
    return { ...commit, enqueues };
  } catch {
    // The commit as a whole has no room for them.
    return commit;
  }
}

/** The trailer is never cut off, since a value may happen to end in the same bytes. */
export function readTrailer(payload: Uint8Array): SpanContext | undefined {
  if (payload.at(-TRAILER_BYTES) !== MARK.charCodeAt(0)) return;
  const tail = toByteText(payload.subarray(-TRAILER_BYTES));
  return tail.startsWith(MARK) ? fromTraceparent(tail.slice(MARK.length)) : undefined;
}
