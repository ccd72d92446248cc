// The requests that carry commands: one, a batch, or one with an argument of bytes.
import { isReadOnly } from "../read_commands.ts";
import type { Argument, Command } from "../types.ts";
import { invalidRequest } from "../upstash_redis_error.ts";
import { encodeCommand, type EncodedCommand } from "./encode_command.ts";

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
