import { Buffer } from "node:buffer";
import { type Callback, Command, type RedisOptions } from "iovalkey";
import { startTimer } from "../../../core/timers.ts";
import { encodeArguments } from "../../commands/check_arguments.ts";
import { isNewerRead, keyIndexes } from "../../commands/command_table.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { UnsafeIntegerError } from "../../errors.ts";
import type { Transformers } from "../internals.ts";

const transformers = (Command as unknown as { _transformer: Transformers })._transformer;

/** What all the commands of one method share. */
export interface CommandKind {
  name: string;
  /** The name as `call` got it. Reply transformers go by it: `call("HGETALL")` gives the array. */
  spelling: string;
  replyEncoding: "utf8" | null;
  /** True if the method is typed to give a `number` for an integer reply. */
  givesNumbers: boolean;
  takes: Sendable["takes"];
  isReadOnly: boolean;
}

export function commandKind(
  name: string,
  replyEncoding: CommandKind["replyEncoding"],
  { spelling = name, givesNumbers = false } = {},
): CommandKind {
  // A subscription has a reply for each channel, which iovalkey counts.
  const takes = name.endsWith("subscribe") ? undefined : replyEncoding ? "text" : "bytes";
  return { name, spelling, replyEncoding, givesNumbers, takes, isReadOnly: isNewerRead(name) };
}

/**
 * A command that sends bytes as bytes, and is withdrawn if an argument has no faithful form. It is
 * an instance of iovalkey's `Command`, but does not run that constructor, which would cost more
 * than the whole rest of a GET.
 */
export class CheckedCommand implements Sendable {
  static {
    Object.setPrototypeOf(this.prototype, Command.prototype);
  }

  // Declared only, so that each field is written once.
  declare readonly kind: CommandKind;
  declare name: string;
  declare args: Sendable["args"];
  declare readonly takes: Sendable["takes"];
  declare promise: Promise<unknown>;
  declare resolve: (reply: unknown) => unknown;
  declare reject: (error: Error) => void;
  declare private fulfil: (value: unknown) => void;
  declare withdrawn?: Error;
  /** What `getKeys` gives, once it is known. */
  declare keys?: unknown[];

  /** `args` become the command's own, and must have been spread. */
  constructor(kind: CommandKind, args: unknown[], keyPrefix?: RedisOptions["keyPrefix"]) {
    this.kind = kind;
    this.name = kind.name;
    this.args = args as string[];
    this.takes = kind.takes;
    this.resolve = this.settle.bind(this);
    this.promise = new Promise(takeSettlers);
    this.fulfil = fulfil;
    this.reject = reject;
    fulfil = reject = ignore;

    const transformer = transformers.argument[kind.name];
    if (transformer?.includeCommand) {
      [this.name, ...this.args] = transformer.transformerFunction([kind.name, ...args]);
    } else if (transformer) this.args = transformer.transformerFunction(args);
    const refusal = encodeArguments(this.name, this.args);
    if (refusal) this.withdraw(refusal);
    else if (keyPrefix) this.addPrefix(keyPrefix);
  }

  get isReadOnly(): boolean {
    return this.kind.isReadOnly;
  }

  get replyEncoding(): CommandKind["replyEncoding"] {
    return this.kind.replyEncoding;
  }

  /** Tells iovalkey's `initPromise` that the arguments are ready. */
  get transformed(): boolean {
    return true;
  }

  /** Tells iovalkey's `toWritable`, for code that instruments the client. */
  get bufferMode(): boolean {
    return this.args.some((arg) => typeof arg !== "string");
  }

  withdraw(refusal: Error): this {
    this.withdrawn = refusal;
    this.args = [];
    return this;
  }

  /** Passes the outcome to `callback` too, and gives an error the frames of `errorStack`. */
  report(callback?: Callback, errorStack?: Error): this {
    if (!callback && !errorStack) return this;
    // iovalkey's `initPromise` reads these when a cluster sends a pipeline again.
    Object.assign(this, { callback, errorStack });
    if (errorStack) this.reject = withFramesOf(errorStack, this.reject);
    if (callback) callBack(this.promise, callback);
    return this;
  }

  getKeys(): unknown[] {
    return this.keys ??= keyIndexes(this.name, this.args).map((index) => this.args[index]);
  }

  transformReply(reply: unknown): unknown {
    const { name, kind } = this;
    if (typeof reply === "object") {
      if (kind.replyEncoding) reply = toText(reply);
    } else if (typeof reply === "bigint" && kind.givesNumbers) {
      throw new UnsafeIntegerError(name, reply);
    }
    const transform = transformers.reply[kind.spelling] ??
      (name === kind.name ? undefined : transformers.reply[name]);
    return transform ? transform(reply) : reply;
  }

  private settle(reply: unknown): unknown {
    try {
      this.fulfil(this.transformReply(reply));
    } catch (error) {
      this.reject(error as Error);
    }
    return this.promise;
  }

  private addPrefix(prefix: string | Buffer): void {
    const args = this.args as (string | Buffer)[];
    for (const index of keyIndexes(this.name, args)) {
      const key = args[index];
      args[index] = typeof key === "string" && typeof prefix === "string"
        ? prefix + key
        : Buffer.concat([Buffer.from(prefix), Buffer.from(key)]);
    }
  }
}

// One executor serves every promise, which spares a closure for each. These are then reset, so that
// they keep no reply alive.
const ignore = () => {};
let fulfil: (value: unknown) => void = ignore;
let reject: (error: Error) => void = ignore;

function takeSettlers(onValue: typeof fulfil, onError: typeof reject): void {
  fulfil = onValue;
  reject = onError;
}

function withFramesOf({ stack = "" }: Error, reject: Sendable["reject"]): Sendable["reject"] {
  return (error) => {
    if (error.stack) error.stack = error.stack.split("\n", 1)[0] + stack.replace(/.*/, "");
    reject(error);
  };
}

/** What `callback` throws is an uncaught exception, and not the rejection of some promise. */
function callBack(promise: Promise<unknown>, callback: Callback): void {
  promise.then((reply) => callback(null, reply), callback).catch((error) =>
    startTimer(() => {
      throw error;
    }, 0)
  );
}

/** The parser gives text, except for a reply inside EXEC's, or on a subscriber's connection. */
function toText(reply: unknown): unknown {
  if (!Array.isArray(reply)) return reply instanceof Buffer ? reply.toString() : reply;
  for (let index = 0; index < reply.length; index++) {
    if (typeof reply[index] === "object") reply[index] = toText(reply[index]);
  }
  return reply;
}
