import { ReplyError as IoReplyError } from "iovalkey";

/** The server refused a command. The message is the server's own. */
export const ReplyError: new (message: string) => Error = IoReplyError;

/**
 * A command got no reply: the server cannot be reached, refused the connection, went silent, or
 * the client was closed. Unless `outcomeUnknown` is true, it changed nothing and is safe to retry.
 *
 * @example
 * ```ts
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { ConnectionError, Valkey } from "@scope/kvkit/valkey";
 * import assert from "node:assert/strict";
 *
 * await using server = await startValkey({ password: "right" });
 * await using valkey = new Valkey({ port: server.port, password: "wrong" });
 * await assert.rejects(valkey.incr("visits"), ConnectionError);
 * ```
 */
export class ConnectionError extends Error {
  /** The name of the class. */
  override name = "ConnectionError";
  /** True when the command was written and may have run. */
  readonly outcomeUnknown: boolean = false;
}

/** A write was sent and its reply was lost. It ran once or not at all, and is never sent again. */
export class OutcomeUnknownError extends ConnectionError {
  /** The name of the class. */
  override name = "OutcomeUnknownError";
  /** Always true. */
  override readonly outcomeUnknown = true;
}

/** A cluster node went away before the command changed anything, so the cluster routes it anew. */
export class NodeLostError extends ConnectionError {
  override name = "NodeLostError";
}

/**
 * The command ran, and its integer reply is too large for a `number`. `getJson` throws it for such an
 * integer in the stored value.
 *
 * @example
 * ```ts
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import assert from "node:assert/strict";
 *
 * await using server = await startValkey();
 * await server.client.set("id", "9007199254740992");
 * await assert.rejects(server.client.incr("id"), { value: 9007199254740993n });
 * ```
 */
export class UnsafeIntegerError extends RangeError {
  /** The name of the class. */
  override name = "UnsafeIntegerError";
  /** The exact integer. */
  readonly value: bigint;

  /** Describes the reply `value` of `command`. */
  constructor(command: string, value: bigint, message?: string) {
    super(
      message ?? `${command}: the command ran, but its reply ${value} does not fit a number. ` +
          "Use call() for a bigint, or the stringNumbers option.",
    );
    this.value = value;
  }
}

/**
 * The loop over `messages` fell more than `maxBuffered` behind, or so far that the server dropped
 * it. It has had every message up to that point, and the subscription has ended.
 */
export class SlowConsumerError extends Error {
  /** The name of the class. */
  override name = "SlowConsumerError";
}

const DROPS = "client_output_buffer_limit_disconnections";

/**
 * The error for a subscriber whose connection ended between two INFO replies, if the server closed
 * any for unread output meanwhile. It gives a client no reason, and only counts such cases.
 */
export function bufferOverflow(
  before: Record<string, string>,
  after: Record<string, string>,
): SlowConsumerError | undefined {
  if (before.run_id !== after.run_id || !(Number(after[DROPS]) > Number(before[DROPS]))) return;
  return new SlowConsumerError(
    "messages: the connection was lost, and the server has dropped a client that fell behind its " +
      "client-output-buffer-limit, so messages were not received. Take them faster, or use a stream.",
  );
}

/** iovalkey's own words for a closed connection, which programs match on. */
export const CLOSED = "Connection is closed.";

const MAY_HOLD_SECRETS = new Set(["auth", "hello", "acl", "config", "migrate", "sentinel"]);
const ECHOED_ARGUMENTS = /, with args beginning with:.*|(?<=SETUSER modifier) '.*'/;

/** Strips passwords from an error reply: iovalkey attaches the arguments, and the server echoes. */
export function hideSecrets(error: Error & { command?: { name: string; args: unknown[] } }): void {
  if (!error.command || !MAY_HOLD_SECRETS.has(error.command.name)) return;
  error.command.args = [];
  error.stack = error.stack?.replace(ECHOED_ARGUMENTS, "");
  error.message = error.message.replace(ECHOED_ARGUMENTS, "");
}
