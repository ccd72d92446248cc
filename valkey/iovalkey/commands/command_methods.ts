import { type Callback, Redis, type RedisOptions } from "iovalkey";
import { encodeArguments, isScript, spreadArguments } from "../../commands/check_arguments.ts";
import { isKnownCommand, NEWER_COMMANDS } from "../../commands/command_table.ts";
import type { Sendable } from "../../commands/sendable.ts";
import type { DefinedScript } from "../internals.ts";
import { CheckedCommand, type CommandKind, commandKind } from "./checked_command.ts";

/** A client or a pipeline. */
interface Sender {
  options: RedisOptions;
  sendCommand(command: Sendable): unknown;
}
type Method = (this: Sender, ...args: unknown[]) => unknown;
type Encoding = CommandKind["replyEncoding"];

/** Replaces the command methods that `prototype` inherits from iovalkey with checked ones. */
export function installCommandMethods(prototype: object): void {
  const inherited = Object.getPrototypeOf(prototype);
  const methods: Record<string, Method> = {
    call: callMethod("utf8"),
    callBuffer: callMethod(null),
    send_command: callMethod("utf8"),
  };
  for (const name of [...Redis.prototype.getBuiltinCommands(), ...NEWER_COMMANDS]) {
    const givesNumbers = !isScript(name);
    methods[name] = commandMethod(commandKind(name, "utf8", { givesNumbers }));
    methods[`${name}Buffer`] = commandMethod(commandKind(name, null, { givesNumbers }));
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
    string: commandMethod(kindOfSpelling(name, "utf8")),
    buffer: commandMethod(kindOfSpelling(name, null)),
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

function commandMethod(kind: CommandKind): Method {
  return function method(...args) {
    return this.sendCommand(build(kind, args, this.options, method));
  };
}

function callMethod(encoding: Encoding): Method {
  return function method(spelling, ...args) {
    if (typeof spelling !== "string") {
      const refusal = new TypeError("call: the command name must be a string");
      return refuse(this, "call", refusal, takeCallback(args));
    }
    return this.sendCommand(build(kindOfSpelling(spelling, encoding), args, this.options, method));
  };
}

/** Keys, for `keyPrefix` and for routing, are found only under the lowercase name. */
function kindOfSpelling(spelling: string, encoding: Encoding): CommandKind {
  const lowercase = spelling.toLowerCase();
  return commandKind(isKnownCommand(lowercase) ? lowercase : spelling, encoding, { spelling });
}

function build(
  kind: CommandKind,
  args: unknown[],
  options: RedisOptions,
  method: Method,
): CheckedCommand {
  const callback = takeCallback(args);
  const spread = areScalars(args) ? args : spreadArguments(kind.name, args);
  const command = Array.isArray(spread)
    ? new CheckedCommand(kind, spread, options.keyPrefix)
    : new CheckedCommand(kind, []).withdraw(spread);
  return command.report(callback, callerOf(method, options));
}

function areScalars(args: unknown[]): boolean {
  for (let index = 0; index < args.length; index++) {
    if (typeof args[index] !== "string" && typeof args[index] !== "number") return false;
  }
  return true;
}

/** For `showFriendlyErrorStack`: a stack that starts where `method` was called. */
function callerOf(method: Method, options: RedisOptions): Error | undefined {
  if (!options.showFriendlyErrorStack) return;
  const error = new Error();
  Error.captureStackTrace(error, method);
  return error;
}

function refuse(sender: Sender, name: string, refusal: Error, callback?: Callback): unknown {
  const command = new CheckedCommand(commandKind(name, null), []);
  return sender.sendCommand(command.withdraw(refusal).report(callback));
}

function takeCallback(args: unknown[]): Callback | undefined {
  return args.length > 0 && typeof args[args.length - 1] === "function"
    ? args.pop() as Callback
    : undefined;
}

/** Gives `promise`, and passes its outcome to `callback` too, as iovalkey's methods do. */
export function withCallback<T>(promise: Promise<T>, callback?: Callback<T>): Promise<T> {
  if (callback) promise.then((value) => callback(null, value), (error) => callback(error));
  return promise;
}
