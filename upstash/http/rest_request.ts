// The requests that carry commands: one, a batch, or one with an argument of bytes.
import { operationName } from "../../core/telemetry/otel.ts";
import { isReadOnly } from "../read_commands.ts";
import type { Argument, Command } from "../types.ts";
import { invalidRequest } from "../upstash_redis_error.ts";

// Servers and proxies commonly refuse a URL beyond 8 KB.
const LONGEST_PATH_SEGMENT = 2000;

/** One request to the REST API. */
export interface RestRequest {
  /** The command's name, or PIPELINE, MULTI or SUBSCRIBE. */
  operation: string;
  path: string;
  body?: string | Uint8Array<ArrayBuffer>;
  /** How many results the reply's array must hold. A lone command has none. */
  count?: number;
  /** Whether sending it twice does no harm. */
  readOnly: boolean;
  /** Asks for the strings of the reply as exact bytes. */
  bytes?: boolean;
}

export function batchRequest(
  path: "/pipeline" | "/multi-exec",
  commands: EncodedCommand[],
  bytes = false,
): RestRequest {
  return {
    operation: path === "/pipeline" ? "PIPELINE" : "MULTI",
    path,
    body: `[${commands.map((command) => command.json).join()}]`,
    count: commands.length,
    readOnly: onlyReads(commands),
    bytes,
  };
}

export function onlyReads(commands: EncodedCommand[]): boolean {
  return commands.every((command) => command.readOnly);
}

/** Whether `argument` survives as a segment of a URL's path. Dots and emptiness do not. */
export function fitsInPath(argument: Argument): boolean {
  const text = String(argument);
  return !/^\.{0,2}$/.test(text) && text.isWellFormed() &&
    encodeURIComponent(text).length <= LONGEST_PATH_SEGMENT;
}

/**
 * The request for a command with one argument of arbitrary bytes: `before`, then `bytes`, then the
 * name and value pairs of `after`. `bytes` must not be empty, and `before` must fit in a path.
 */
export function bytesRequest(
  before: Command,
  bytes: Uint8Array,
  after: readonly (readonly [string, Argument])[] = [],
): RestRequest {
  encodeCommand([...before, ...after.flat()]);
  if (bytes.length === 0) throw invalidRequest("An empty body is not an argument");
  const unfit = before.findIndex((argument) => !fitsInPath(argument));
  if (unfit >= 0) throw invalidRequest(`The element at position ${unfit} cannot go in a URL path`);
  const escape = (argument: Argument) => encodeURIComponent(String(argument));
  const query = after.map((pair) => pair.map(escape).join("=")).join("&");
  return {
    operation: before[0] as string,
    path: `/${before.map(escape).join("/")}${query && "?"}${query}`,
    // A copy, so that the caller may reuse its buffer while the request waits or is repeated.
    body: new Uint8Array(bytes),
    readOnly: isReadOnly(before),
  };
}

/** A command that has been checked and is ready to send. */
export interface EncodedCommand {
  json: string;
  readOnly: boolean;
}

/** Checks and encodes all of `commands`, so that a bad one stops the lot before any is sent. */
export function encodeCommands(commands: readonly (readonly unknown[])[]): EncodedCommand[] {
  if (!Array.isArray(commands)) throw invalidRequest("The commands must be an array of arrays");
  return Array.from(commands, (command, index) => ({
    json: encodeCommand(command, index),
    readOnly: isReadOnly(command),
  }));
}

/**
 * A command as JSON text. Elements that JSON or UTF-8 would alter are refused. `index` is the
 * command's place in a pipeline or transaction, for the message.
 */
export function encodeCommand(command: readonly unknown[], index?: number): string {
  if (!Array.isArray(command) || typeof command[0] !== "string" || command[0] === "") {
    const problem = Array.isArray(command) && command.length > 0
      ? `has ${describe(command[0])} at position 0, where its name belongs`
      : "must be an array that starts with its name";
    throw invalidRequest(`${subject(index)} ${problem}`);
  }
  let elements = command;
  for (let position = 0; position < command.length; position++) {
    const element = command[position];
    if (typeof element === "string" ? element.isWellFormed() : Number.isSafeInteger(element)) {
      continue;
    }
    if (typeof element !== "bigint" && !Number.isFinite(element)) {
      throw invalidRequest(
        `${subject(index)} (${operationName(command[0])}) has ${describe(element)} at position ` +
          `${position}. ${advice(element)}`,
      );
    }
    // As text, a fraction or a large integer does not depend on how the server prints a double.
    if (elements === command) elements = command.slice();
    elements[position] = String(element);
  }
  return JSON.stringify(elements);
}

function subject(index: number | undefined): string {
  return index === undefined ? "The command" : `Command ${index}`;
}

function describe(element: unknown): string {
  if (element === "") return "an empty string";
  if (typeof element === "string") return "a string with half a surrogate pair";
  if (element === null || element === undefined) return String(element);
  if (typeof element === "number") return Number.isFinite(element) ? "a number" : String(element);
  if (Array.isArray(element)) return "an array";
  return typeof element === "object" ? "an object" : `a ${typeof element}`;
}

function advice(element: unknown): string {
  if (typeof element === "string") return "UTF-8 cannot carry it.";
  if (ArrayBuffer.isView(element) || element instanceof ArrayBuffer) {
    return "Store bytes with setBytes.";
  }
  const json = typeof element === "object" && element !== null ? "; setJson stores objects" : "";
  return `Elements are strings, finite numbers or bigints${json}.`;
}
