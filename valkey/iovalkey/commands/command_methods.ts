import { exists } from "@iovalkey/commands";
import { type Callback, Redis, type RedisOptions } from "iovalkey";
import { checkShape, encodeArguments, isScript } from "../../commands/check_arguments.ts";
import type { DefinedScript } from "../internals.ts";
import { CheckedCommand, TypedCommand } from "./checked_command.ts";
import type { Sendable } from "../../commands/sendable.ts";

/** A client or a pipeline. */
interface Sender {
  options: RedisOptions;
  sendCommand(command: Sendable): unknown;
}
type Method = (this: Sender, ...args: unknown[]) => unknown;
type Encoding = "utf8" | null;

/** Replaces the command methods that `prototype` inherits from iovalkey with checked ones. */
export function installCommandMethods(prototype: object): void {
  const inherited = Object.getPrototypeOf(prototype);
  const methods: Record<string, Method> = {
    call: callMethod("utf8"),
    callBuffer: callMethod(null),
    send_command: callMethod("utf8"),
  };
  for (const name of Redis.prototype.getBuiltinCommands()) {
    const Kind = isScript(name) ? CheckedCommand : TypedCommand;
    methods[name] = commandMethod(Kind, name, "utf8");
    methods[`${name}Buffer`] = commandMethod(Kind, name, null);
  }
  for (const [name, value] of Object.entries(methods)) {
    // `multi`, `exec` and a cluster's `quit` do more than send a command.
    if (Object.hasOwn(inherited, name) || Object.hasOwn(prototype, name)) continue;
    Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
  }
}

/** The string and Buffer methods of a command that iovalkey does not list. */
export function customCommandMethods(name: string): { string: Method; buffer: Method } {
  return {
    string: commandMethod(CheckedCommand, name, "utf8"),
    buffer: commandMethod(CheckedCommand, name, null),
  };
}

/** The method of a script that `defineCommand` made. The script builds its own command. */
export function scriptMethod(
  name: string,
  script: DefinedScript,
  numberOfKeys: number | undefined,
  replyEncoding: Encoding,
): Method {
  return function method(...args) {
    const callback = takeCallback(args);
    const spread = args.flat();
    const refusal = encodeArguments(name, spread, numberOfKeys ?? 1 + Number(spread[0]));
    if (refusal) return refuse(this, name, refusal, callback);
    const options = { replyEncoding, errorStack: callerOf(method, this.options) };
    return script.execute(this, spread, options, callback);
  };
}

function commandMethod(Kind: typeof CheckedCommand, name: string, encoding: Encoding): Method {
  return function method(...args) {
    return this.sendCommand(build(this, method, Kind, name, args, encoding));
  };
}

function callMethod(encoding: Encoding): Method {
  return function method(spelling, ...args) {
    if (typeof spelling !== "string") {
      const refusal = new TypeError("call: the command name must be a string");
      return refuse(this, "call", refusal, takeCallback(args));
    }
    // iovalkey finds keys, for `keyPrefix` and for routing, only under the lowercase name.
    const lowercase = spelling.toLowerCase();
    const name = exists(lowercase) ? lowercase : spelling;
    const command = build(this, method, CheckedCommand, name, args, encoding);
    if (name !== spelling) command.spelling = spelling;
    return this.sendCommand(command);
  };
}

function build(
  { options }: Sender,
  method: Method,
  Kind: typeof CheckedCommand,
  name: string,
  args: unknown[],
  replyEncoding: Encoding,
): CheckedCommand {
  const callback = takeCallback(args);
  const refusal = checkShape(name, args);
  const command = new Kind(name, refusal ? [] : args as string[], {
    errorStack: callerOf(method, options),
    keyPrefix: options.keyPrefix,
    replyEncoding,
  }, callback);
  if (refusal) command.withdrawn = refusal;
  return command;
}

/** For `showFriendlyErrorStack`: a stack that starts where `method` was called. */
function callerOf(method: Method, options: RedisOptions): Error | undefined {
  if (!options.showFriendlyErrorStack) return;
  const error = new Error();
  Error.captureStackTrace(error, method);
  return error;
}

function refuse(sender: Sender, name: string, refusal: Error, callback?: Callback): unknown {
  const command = new CheckedCommand(name, [], {}, callback);
  command.withdrawn = refusal;
  return sender.sendCommand(command);
}

function takeCallback(args: unknown[]): Callback | undefined {
  return typeof args[args.length - 1] === "function" ? args.pop() as Callback : undefined;
}

/** Gives `promise`, and passes its outcome to `callback` too, as iovalkey's methods do. */
export function withCallback<T>(promise: Promise<T>, callback?: Callback<T>): Promise<T> {
  if (callback) promise.then((value) => callback(null, value), (error) => callback(error));
  return promise;
}
