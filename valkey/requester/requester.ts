import { Buffer } from "node:buffer";
import type { EventEmitter } from "node:events";
import type { Requester, SdkRequest } from "../../redis/types.ts";
import { encodeArguments } from "../commands/check_arguments.ts";
import { isRead } from "../commands/command_traits.ts";
import { type AnyClient, close, supervisorOf } from "../connection/supervisor.ts";
import { ConnectionError, OutcomeUnknownError, ReplyError } from "../errors.ts";
import { ownConnection } from "../iterators/own_connection.ts";
import { inValkeyDialect, withEmptyKeysTagged, type Words } from "./upstash_dialect.ts";

/** These would change the connection for all who share it. Upstash's REST API refuses them too. */
const CHANGES_CONNECTION =
  /^(AUTH|HELLO|RESET|QUIT|SELECT|MONITOR|MULTI|EXEC|DISCARD|(UN)?WATCH|[PS]?(UN)?SUBSCRIBE)$/;

type Call = ReturnType<typeof inValkeyDialect>;
type Result = { result: unknown } | { error: string };

/** Answers the requests of `@upstash/redis` from the server of `client`, as Upstash would. */
export function createRequester(client: AnyClient): Requester {
  async function request(request: SdkRequest): Promise<unknown> {
    const { path, body } = request;
    switch (path?.[0]) {
      case undefined:
        return await run(client, toCall(client, body));
      case "pipeline":
        return await runPipeline(client, toCalls(client, body));
      case "multi-exec":
        return await runTransaction(client, toCalls(client, body));
      case "subscribe":
      case "psubscribe":
        return await relayMessages(client, request);
      default:
        throw new TypeError("The requester serves commands, batches and subscriptions only");
    }
  }
  return { request: request as Requester["request"] };
}

/** Checks a command, so that a bad one stops its batch before any is sent. */
function toCall(client: AnyClient, body: unknown): Call {
  if (!Array.isArray(body) || typeof body[0] !== "string") {
    throw new TypeError("A command must be an array that starts with its name");
  }
  const name = body[0].toUpperCase();
  if (CHANGES_CONNECTION.test(name)) throw new TypeError(`The requester does not send ${name}`);
  const args = body.slice(1);
  const refusal = encodeArguments(name.toLowerCase(), args);
  if (refusal) throw refusal;
  const words: Words = [name, ...args];
  return inValkeyDialect(client.isCluster ? withEmptyKeysTagged(words) : words);
}

function toCalls(client: AnyClient, body: unknown): Call[] {
  if (!Array.isArray(body)) throw new TypeError("A batch must be an array of commands");
  return body.map((command) => toCall(client, command));
}

/** Under an upper-case name, no reply transformer applies. */
function callOn<Reply>(sender: { callBuffer: unknown }, [name, ...args]: Words): Reply {
  return (sender.callBuffer as (name: string, args: unknown[]) => Reply)(name, args);
}

function run(client: AnyClient, call: Call): Promise<Result> {
  return callOn<Promise<unknown>>(client, call.words).then(
    (reply) => toResult(call, null, reply),
    (error) => toResult(call, error),
  );
}

/** The commands go out together and in order. On a cluster, each goes to its own node. */
async function runPipeline(client: AnyClient, calls: Call[]): Promise<Result[]> {
  const outcomes = await Promise.allSettled(calls.map((call) => run(client, call)));
  const failures = outcomes.filter((outcome) => outcome.status === "rejected");
  if (failures.length === 0) return outcomes.map((one) => (one as { value: Result }).value);

  const cause = (failures.find(({ reason }) => reason.outcomeUnknown) ?? failures[0]).reason;
  const wrote = calls.some(({ words: [name, ...args] }, index) =>
    outcomes[index].status === "fulfilled" &&
    !isRead({ name: name.toLowerCase(), args: args as string[] })
  );
  if (!wrote || !(cause instanceof ConnectionError) || cause.outcomeUnknown) throw cause;
  throw new OutcomeUnknownError(`Some writes of the pipeline ran. ${cause.message}`, { cause });
}

async function runTransaction(client: AnyClient, calls: Call[]): Promise<Result[]> {
  const transaction = client.multi();
  for (const { words } of calls) callOn(transaction, words);
  const replies = await transaction.exec();
  if (!replies) throw new Error("The transaction did not run, since a watched key had changed");
  return replies.map(([error, reply], index) => toResult(calls[index], error, reply));
}

/** The SDK makes an error of its own from the server's words. */
function toResult(call: Call, error: Error | null, reply?: unknown): Result {
  if (!error) return { result: call.result ?? toJson(reply) };
  if (error instanceof ReplyError) return { error: error.message };
  throw error;
}

function toJson(reply: unknown): unknown {
  if (Array.isArray(reply)) return reply.map(toJson);
  if (reply instanceof Buffer) return reply.toString();
  if (reply instanceof Error) return reply.message;
  // Strings come as Buffers, so this is an integer under `stringNumbers`.
  if (typeof reply !== "string") return reply;
  return Number.isSafeInteger(Number(reply)) ? Number(reply) : BigInt(reply);
}

/** Gives events as Upstash spells them. The SDK turns a rejection into an "error" event. */
async function relayMessages(
  client: AnyClient,
  { path = [], onMessage, signal }: SdkRequest,
): Promise<Result> {
  const [route, ...channels] = path as ["subscribe" | "psubscribe", ...string[]];
  const subscriber = ownConnection(client, signal);
  const supervisor = supervisorOf(subscriber);
  const events: EventEmitter = subscriber;
  const type = route === "subscribe" ? "message" : "pmessage";
  const tell = (...parts: unknown[]) => onMessage?.(parts.join());
  try {
    await new Promise<void>((resolve, reject) => {
      supervisor.onMessagesLost = reject;
      events.on(type, (...parts) => tell(type, ...parts));
      events.once("end", () => supervisor.closed ? resolve() : reject(supervisor.failure));
      for (const channel of channels) {
        subscriber[route](channel).then((count) => tell(route, channel, count)).catch(reject);
      }
    });
  } catch (error) {
    if (!supervisor.closed) throw error;
  } finally {
    await close(subscriber);
  }
  return { result: 1 };
}
