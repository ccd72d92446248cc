import { networkError } from "../http/failures.ts";
import { fitsInPath } from "../http/rest_request.ts";
import type { Transport } from "../http/transport.ts";
import { invalidRequest, UpstashRedisError } from "../upstash_redis_error.ts";
import { EventParser, malformed } from "./event_parser.ts";
import { startTimer, stopTimer } from "../../core/timers.ts";

// Without blank lines, a message has ended when the next begins or after this much silence. The wait
// is longer for a message of many lines, since a packet may well end between two of them.
const SILENCE_AFTER_ONE_LINE_MS = 20;
const SILENCE_AFTER_MANY_MS = 500;
// Silence is counted in timer steps, so that a blocked event loop counts as only one step.
const SILENCE_STEP_MS = 4;

/** A confirmed subscription to one channel or pattern. */
export interface EventStream {
  /** The server's first event, such as `subscribe,news,1`. */
  confirmation: string;
  /** What each message starts with, such as `message,news,`. */
  messageStart: string;
  /** The next event. It rejects once the stream has ended, for whatever reason. */
  next(): Promise<string>;
}

export function checkChannel(name: unknown, position: number): void {
  if (typeof name === "string" && fitsInPath(name) && !/[\r\n]/.test(name)) return;
  throw invalidRequest(
    `The channel at position ${position} must be a string that fits in a URL path and on one ` +
      'line: not empty, "." or "..", and at most 2,000 characters when escaped',
  );
}

/** Opens the stream of a checked channel or pattern, which lives until `abort`. */
export function openEventStream(
  transport: Transport,
  route: "subscribe" | "psubscribe",
  channel: string,
  abort: AbortController,
): Promise<EventStream> {
  const messageStart = `${route === "subscribe" ? "message" : "pmessage"},${channel},`;
  return transport.listen(`/${route}/${encodeURIComponent(channel)}`, abort, async (body) => {
    const events = readEvents(body, new EventParser(messageStart), abort.signal);
    const confirmation = (await events.next()).value;
    if (!confirmation.startsWith(`${route},${channel},`)) {
      throw malformed("no confirmation of the subscription");
    }
    const next = () =>
      events.next().then(({ value }) => value, (error) => {
        throw error instanceof UpstashRedisError ? error : networkError(transport.settings, error);
      });
    return { confirmation, messageStart, next };
  });
}

async function* readEvents(
  body: ReadableStream<Uint8Array<ArrayBuffer>>,
  parser: EventParser,
  signal: AbortSignal,
): AsyncGenerator<string, never> {
  const reader = body.getReader();
  // Deno's fetch can lose track of its signal once the Response has been garbage-collected.
  const cancel = () => void reader.cancel().catch(() => {});
  if (signal.aborted) cancel();
  else signal.addEventListener("abort", cancel);
  const decoder = new TextDecoder();
  while (true) {
    const reading = reader.read();
    if (parser.undecidedLines > 0 && await staysSilent(reading, parser.undecidedLines)) {
      parser.endEvent();
      yield* parser.events.splice(0);
    }
    const { done, value } = await reading;
    try {
      if (!done) parser.feed(decoder.decode(value, { stream: true }));
      else if (parser.undecidedLines > 0 && !signal.aborted) parser.endEvent();
    } finally {
      yield* parser.events.splice(0);
    }
    if (done) throw new Error("the server ended the subscription");
  }
}

function staysSilent(reading: Promise<unknown>, lines: number): Promise<boolean> {
  return new Promise((resolve) => {
    let leftMs = lines === 1 ? SILENCE_AFTER_ONE_LINE_MS : SILENCE_AFTER_MANY_MS;
    const step = () => {
      leftMs -= SILENCE_STEP_MS;
      if (leftMs > 0) timer = startTimer(step, SILENCE_STEP_MS);
      else resolve(true);
    };
    let timer = startTimer(step, SILENCE_STEP_MS);
    const heard = () => {
      stopTimer(timer);
      resolve(false);
    };
    reading.then(heard, heard);
  });
}
