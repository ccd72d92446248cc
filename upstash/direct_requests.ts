// Requests that are not shared with other calls: pipelines, transactions and bytes.
import { cutToFit, toBody } from "./batcher.ts";
import { isReadOnly } from "./read_commands.ts";
import { encodeCommand } from "./encode_command.ts";
import type { RestRequest, Transport } from "./transport.ts";
import type { Argument, Command, CommandResult } from "./types.ts";
import { invalidRequest, restate, type UpstashRedisError } from "./upstash_redis_error.ts";

// Servers and proxies commonly refuse a URL beyond 8 KB.
const LONGEST_PATH_SEGMENT = 2000;

/** A command that has been checked and is ready to send. */
export interface EncodedCommand {
  json: string;
  readOnly: boolean;
}

/** Checks and encodes all of `commands`, so that a bad one stops the lot before any is sent. */
export function encodeCommands(commands: readonly Command[]): EncodedCommand[] {
  if (!Array.isArray(commands)) throw invalidRequest("The commands must be an array of arrays");
  return Array.from(commands, (command, index) => ({
    json: encodeCommand(command, index),
    readOnly: isReadOnly(command),
  }));
}

/** Sends `commands` as one request, never cut. */
export function sendBatch(
  transport: Transport,
  path: "/pipeline" | "/multi-exec",
  commands: EncodedCommand[],
): Promise<CommandResult[]> {
  if (commands.length === 0) return Promise.resolve([]);
  return transport.send({
    operation: path === "/pipeline" ? "PIPELINE" : "MULTI",
    path,
    body: toBody(commands),
    count: commands.length,
    readOnly: commands.every((command) => command.readOnly),
  }) as Promise<CommandResult[]>;
}

/** Sends `commands` in order, in as many pipeline requests as the size limit needs. */
export async function sendPipeline(
  transport: Transport,
  commands: EncodedCommand[],
): Promise<CommandResult[]> {
  let results: CommandResult[] = [];
  for (const part of cutToFit(commands)) {
    try {
      results = results.concat(await sendBatch(transport, "/pipeline", part));
    } catch (error) {
      if (commands.slice(0, results.length).every((command) => command.readOnly)) throw error;
      const preface = `The first ${results.length} commands ran, then a request failed. `;
      throw restate(error as UpstashRedisError, true, preface);
    }
  }
  return results;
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
