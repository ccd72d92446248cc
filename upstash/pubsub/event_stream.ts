import { startTimer, stopTimer } from "../../core/timers.ts";
import { networkError } from "../http/exchange.ts";
import { fitsInPath } from "../http/rest_request.ts";
import type { Transport } from "../http/transport.ts";
import { invalidRequest, UpstashRedisError } from "../upstash_redis_error.ts";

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

/** Lines that the event format allows and that carry no data: comments and other fields. */
const WITHOUT_DATA = /^(event|id|retry)?:/;

/**
 * Makes events of a subscription's text. The standard format ends each with a blank line, but
 * Upstash documents none, so no parser of the standard would ever give an event. What follows the
 * first event, the confirmation, shows which form a stream has.
 */
export class EventParser {
  /** Whole events, oldest first, for the reader to take. */
  readonly events: string[] = [];
  readonly #messageStart: string;
  #form: "unconfirmed" | "unknown" | "blank-lines" | "bare" = "unconfirmed";
  #endsLinesWithReturn = false;
  #partialLine = "";
  #lines: string[] = [];
  #ended: string | undefined;

  /** Each message of the stream begins with `messageStart`. */
  constructor(messageStart: string) {
    this.#messageStart = messageStart;
  }

  /** How many lines an unfinished event has, in a stream where only a pause ends one. Else 0. */
  get undecidedLines(): number {
    return this.#form === "bare" && this.#partialLine === "" ? this.#lines.length : 0;
  }

  /** Throws at a line that belongs to no event. Earlier events are kept, unless it may be part of one. */
  feed(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop()!;
    for (const line of lines) this.#takeLine(line);
    this.#release();
  }

  /** Ends the unfinished event. */
  endEvent(): void {
    this.#closeEvent();
    this.#release();
  }

  #takeLine(raw: string): void {
    if (this.#form === "unconfirmed") this.#endsLinesWithReturn = raw.endsWith("\r");
    const line = this.#endsLinesWithReturn ? raw.replace(/\r$/, "") : raw;
    if (this.#form === "unknown") this.#form = line === "" ? "blank-lines" : "bare";
    if (line === "") return this.#closeEvent();
    if (WITHOUT_DATA.test(line)) return;
    if (!line.startsWith("data:")) throw malformed("a line that is not part of an event");
    this.#takeData(line.slice(line[5] === " " ? 6 : 5));
  }

  #takeData(data: string): void {
    if (this.#form === "unconfirmed") {
      this.#form = "unknown";
      return void this.events.push(data);
    }
    if (this.#form === "bare") {
      if (data.startsWith(this.#messageStart)) this.#closeEvent();
      else if (this.#lines.length === 0) throw malformed("a line that belongs to no message");
    }
    this.#release();
    this.#lines.push(data);
  }

  /** An ended event is kept back for a line, in case its blank line was part of the message. */
  #closeEvent(): void {
    if (this.#lines.length > 0) this.#ended = this.#lines.splice(0).join("\n");
  }

  #release(): void {
    if (this.#ended !== undefined) this.events.push(this.#ended);
    this.#ended = undefined;
  }
}

export function malformed(found: string): UpstashRedisError {
  return new UpstashRedisError("INVALID_RESPONSE", `The event stream holds ${found}`);
}
