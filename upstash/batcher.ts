import { type ByteReply, toText } from "./parse_reply.ts";
import { MAX_REQUEST_BYTES, type Transport } from "./transport.ts";
import type { CommandResult } from "./types.ts";
import { restate, serverError, type UpstashRedisError } from "./upstash_redis_error.ts";

// A UTF-16 unit is at most three bytes of UTF-8, so text of this length fits without measuring.
const MAX_BODY_LENGTH = Math.floor(MAX_REQUEST_BYTES / 3) - 2;

/** A command that waits for the end of the tick. */
export interface Call {
  name: string;
  json: string;
  readOnly: boolean;
  /** Whether its reply's strings are wanted as bytes. */
  bytes: boolean;
  resolve(reply: unknown): void;
  reject(error: UpstashRedisError): void;
}

/** Something that needs a request of its own. */
interface Solo {
  /** Settles its own caller, and gives the failure if there was one. */
  run(): Promise<UpstashRedisError | undefined>;
  reject(error: UpstashRedisError): void;
}

/** Cuts commands into runs whose JSON array stays below the request limit. */
export function cutToFit<Item extends { json: string }>(items: Item[]): Item[][] {
  const runs: Item[][] = [];
  let length = Infinity;
  for (const item of items) {
    length += item.json.length + 1;
    if (length > MAX_BODY_LENGTH) {
      runs.push([]);
      length = item.json.length + 1;
    }
    runs[runs.length - 1].push(item);
  }
  return runs;
}

/** The JSON array of `items`. */
export function toBody(items: { json: string }[]): string {
  return `[${items.map((item) => item.json).join()}]`;
}

/** Runs the calls of one tick in order, in as few requests as it can. Ticks do not wait in line. */
export class Batcher {
  readonly #transport: Transport;
  readonly #shares: boolean;
  readonly #retries: number;
  #tick: (Call[] | Solo)[] = [];

  constructor(transport: Transport, settings: { autoPipeline: boolean; retries: number }) {
    this.#transport = transport;
    this.#shares = settings.autoPipeline;
    this.#retries = settings.retries;
  }

  /** Adds a command to this tick's shared request. */
  add(call: Call): void {
    const last = this.#tick.at(-1);
    if (Array.isArray(last)) last.push(call);
    else this.#enqueue([call]);
  }

  /** Runs `send`, which makes its own requests, after the earlier calls of this tick. */
  inTurn<Result>(send: () => Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const run = () =>
        send().then((result) => void resolve(result), (error) => {
          reject(error);
          return error;
        });
      this.#enqueue({ run, reject });
    });
  }

  #enqueue(step: Call[] | Solo): void {
    if (!this.#shares) return void this.#run([step]);
    if (this.#tick.push(step) > 1) return;
    // A promise job costs less than queueMicrotask, which crosses into the runtime.
    Promise.resolve().then(() => {
      const steps = this.#tick;
      this.#tick = [];
      this.#run(steps);
    });
  }

  async #run(steps: (Call[] | Solo)[]): Promise<void> {
    let notSent: UpstashRedisError | undefined;
    for (const step of steps) {
      for (const part of Array.isArray(step) ? cutToFit(step) : [step]) {
        if (notSent) {
          for (const waiting of [part].flat()) waiting.reject(notSent);
          continue;
        }
        const failure = await (Array.isArray(part) ? this.#send(part) : part.run());
        // After a failed request, the rest would run without it or, if it lands late, before it.
        if (failure && failure.code !== "COMMAND_FAILED") {
          notSent = restate(failure, false, "Not sent, because an earlier request failed. ");
        }
      }
    }
  }

  async #send(calls: Call[], retries?: number): Promise<UpstashRedisError | undefined> {
    const lone = calls.length === 1;
    const bytes = calls.some((call) => call.bytes);
    let results: CommandResult<unknown>[];
    try {
      results = await this.#transport.send({
        operation: lone ? calls[0].name : "PIPELINE",
        path: lone ? "/" : "/pipeline",
        body: lone ? calls[0].json : toBody(calls),
        count: lone ? undefined : calls.length,
        readOnly: calls.every((call) => call.readOnly),
        bytes,
      }, retries);
    } catch (error) {
      await this.#fail(calls, error as UpstashRedisError);
      return error as UpstashRedisError;
    }
    for (let index = 0; index < calls.length; index++) {
      const call = calls[index];
      const { result, error } = results[index];
      if (error !== undefined) call.reject(serverError(error));
      else call.resolve(bytes && !call.bytes ? toText(result as ByteReply) : result);
    }
  }

  async #fail(calls: Call[], error: UpstashRedisError): Promise<void> {
    if (!error.outcomeUnknown) return calls.forEach((call) => call.reject(error));
    // Reads after the last write can go again. An earlier one would see writes that follow it.
    const repeat = this.#retries > 0 && error.code !== "TIMEOUT"
      ? calls.splice(calls.findLastIndex((call) => !call.readOnly) + 1)
      : [];
    const readError = restate(error, false);
    for (const call of calls) call.reject(call.readOnly ? readError : error);
    if (repeat.length > 0) await this.#send(repeat, this.#retries - 1);
  }
}
