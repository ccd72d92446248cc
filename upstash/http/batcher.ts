import { monotonicNow, waitAtMost } from "../../core/timers.ts";
import { operationName, otel } from "../../core/telemetry/otel.ts";
import type { Tracer } from "../../core/telemetry/tracer.ts";
import type { CommandResult } from "../types.ts";
import { type UpstashRedisError, withOutcome } from "../upstash_redis_error.ts";
import { batchRequest, type EncodedCommand, onlyReads, type RestRequest } from "./rest_request.ts";
import { batchEntryError, cutSmaller, cutToFit, isReplyTooLarge } from "./limits.ts";
import { type ByteReply, toText } from "./parse_reply.ts";
import { repeatableReads } from "../read_commands.ts";
import type { Transport } from "./transport.ts";

/** How long after its code has loaded a call may hold up the later calls of its tick. */
const LONGEST_HOLD_MS = 500;

/** A command that waits for the end of the tick. */
export interface QueuedCommand extends EncodedCommand {
  name: string;
  /** Whether its reply's strings are wanted as bytes. */
  bytes: boolean;
  resolve(reply: unknown): void;
  reject(error: UpstashRedisError): void;
}

/** Requests that must end before the next of their tick begin. */
interface Turn {
  /** Settles its callers, and gives the failure of a request if there was one. */
  run(): Promise<UpstashRedisError | undefined>;
  reject(error: UpstashRedisError): void;
}

/** Runs the calls of one tick in order, in as few requests as it can. Ticks may overlap. */
export class Batcher {
  readonly #transport: Transport;
  readonly #shares: boolean;
  readonly #traces: boolean;
  #tracer?: Tracer;
  #tick: (QueuedCommand[] | Turn)[] = [];

  /** Only the batcher of the app's own commands has `telemetry`. */
  constructor(
    transport: Transport,
    { autoPipeline, telemetry = false }: { autoPipeline: boolean; telemetry?: boolean },
  ) {
    this.#traces = telemetry && otel !== undefined;
    this.#transport = transport;
    this.#shares = autoPipeline;
  }

  /** Adds a command to this tick's shared request. */
  add(command: QueuedCommand): void {
    const last = this.#tick.at(-1);
    if (Array.isArray(last)) last.push(command);
    else this.#enqueue([command]);
  }

  /** Runs `send`, which makes its own requests, after the earlier calls of this tick. */
  inTurn<Result>(send: (transport: Transport) => Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const run = () =>
        send(this.#transport).then((result) => void resolve(result), (error) => {
          reject(error);
          return error;
        });
      this.#enqueue({ run, reject });
    });
  }

  /** Gives `result`, which is a span while telemetry is on. */
  traced<Result>(name: string, result: Promise<Result>, commands = 1): Promise<Result> {
    if (!this.#traces) return result;
    if (!this.#tracer) {
      // The promise that the caller gets carries the same failure.
      result.catch(() => {});
      return import("../../core/telemetry/tracer.ts").then(({ tracerOf }) => {
        this.#tracer = tracerOf(this.#transport.session)!;
        return this.traced(name, result, commands);
      });
    }
    const call = this.#tracer.start(operationName(name));
    if (commands !== 1) call.span?.setAttributes({ "db.operation.batch.size": commands });
    return call.until(result);
  }

  /**
   * Makes a call whose code is still `loading` in its place among the calls of this tick. The later
   * ones wait for it to end, but only briefly, since it may run for hours or depend on them.
   */
  onceLoaded<Code>(loading: Promise<Code>, call: (code: Code) => unknown): Promise<unknown> {
    const loadedAt = loading.then(() => monotonicNow(), () => 0);
    return new Promise((resolve) => {
      const start = () => {
        const result = loading.then(call);
        resolve(result);
        return result.catch(() => {});
      };
      const run = async () => {
        const ended = start();
        const leftMs = await loadedAt + LONGEST_HOLD_MS - monotonicNow();
        if (leftMs > 0) await waitAtMost(leftMs, ended);
        return undefined;
      };
      // A failed request before it does not cancel the call, which reports its own failures.
      this.#enqueue({ run, reject: () => void start() });
    });
  }

  #enqueue(step: QueuedCommand[] | Turn): void {
    if (!this.#shares) return void this.#run([step]);
    if (this.#tick.push(step) > 1) return;
    // A promise job costs less than queueMicrotask, which crosses into the runtime.
    Promise.resolve().then(() => {
      const steps = this.#tick;
      this.#tick = [];
      this.#run(steps);
    });
  }

  async #run(steps: (QueuedCommand[] | Turn)[]): Promise<void> {
    let notSent: UpstashRedisError | undefined;
    for (const step of steps) {
      for (const turn of Array.isArray(step) ? this.#turns(step) : [step]) {
        const failure = notSent ? turn.reject(notSent) : await turn.run();
        if (failure && endsTick(failure)) {
          notSent = withOutcome(failure, false, "Not sent, because an earlier request failed. ");
        }
      }
    }
  }

  /** A request with a write is sent alone. Consecutive requests that only read go in parallel. */
  #turns(commands: QueuedCommand[]): Turn[] {
    const groups: QueuedCommand[][][] = [];
    let afterReads = false;
    for (const part of cutToFit(commands)) {
      const reads = onlyReads(part);
      if (reads && afterReads) groups.at(-1)!.push(part);
      else groups.push([part]);
      afterReads = reads;
    }
    return groups.map((parts) => ({
      run: () => parts.length === 1 ? this.#send(parts[0]) : this.#sendInParallel(parts),
      reject: (error) => parts.flat().forEach((command) => command.reject(error)),
    }));
  }

  async #sendInParallel(parts: QueuedCommand[][]): Promise<UpstashRedisError | undefined> {
    const failures = await Promise.all(parts.map((part) => this.#send(part)));
    return failures.find((failure) => failure && endsTick(failure));
  }

  async #send(commands: QueuedCommand[], retries?: number): Promise<UpstashRedisError | undefined> {
    const request = sharedRequest(commands);
    let results: CommandResult<unknown>[];
    try {
      results = await this.#transport.send(request, retries);
    } catch (error) {
      await this.#retryReads(commands, error as UpstashRedisError);
      return error as UpstashRedisError;
    }
    for (let index = 0; index < commands.length; index++) {
      const command = commands[index];
      const { result, error } = results[index];
      if (error !== undefined) command.reject(batchEntryError(error, command));
      else command.resolve(request.bytes && !command.bytes ? toText(result as ByteReply) : result);
    }
  }

  /** Retries the reads that failed only because they shared a request, and rejects the rest. */
  async #retryReads(commands: QueuedCommand[], error: UpstashRedisError): Promise<void> {
    const { retries } = this.#transport.settings;
    const tooLarge = isReplyTooLarge(error);
    const mayRepeat = tooLarge || (error.outcomeUnknown && retries > 0 && error.code !== "TIMEOUT");
    const reads = mayRepeat && commands.length > 1 ? repeatableReads(commands) : [];
    const repeated = new Set(reads);
    const readError = error.outcomeUnknown ? withOutcome(error, false) : error;
    for (const command of commands) {
      if (!repeated.has(command)) command.reject(command.readOnly ? readError : error);
    }
    if (tooLarge) await this.#sendInParallel(cutSmaller(reads, error));
    else if (reads.length > 0) await this.#send(reads, retries - 1);
  }
}

function sharedRequest(commands: QueuedCommand[]): RestRequest {
  if (commands.length > 1) {
    return batchRequest("/pipeline", commands, commands.some((command) => command.bytes));
  }
  const { name, json, readOnly, bytes } = commands[0];
  return { operation: name, path: "/", body: json, count: undefined, readOnly, bytes };
}

/** Unless the server refused a request, it may be lost or late, and later ones would overtake it. */
function endsTick(failure: UpstashRedisError): boolean {
  return failure.code !== "COMMAND_FAILED";
}
