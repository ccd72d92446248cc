import type { Requester, SdkRequest } from "../redis/types.ts";
import { sendCommand } from "./commands/declare.ts";
import { raw } from "./commands/decoders.ts";
import type { Batcher } from "./http/batcher.ts";
import { sendPipeline, sendTransaction } from "./http/pipeline.ts";
import type { Transport } from "./http/transport.ts";
import { checkChannel, openEventStream } from "./pubsub/event_stream.ts";
import { checkedSyncToken } from "./settings.ts";
import { invalidRequest } from "./upstash_redis_error.ts";

export function createRequester(batcher: Batcher, transport: Transport): Requester {
  async function send(request: SdkRequest): Promise<unknown> {
    const { path, body } = request;
    switch (path?.[0]) {
      case undefined:
        return { result: await sendCommand(batcher, toCommand(body), raw) };
      case "pipeline":
        return await sendPipeline(batcher, toCommands(body));
      case "multi-exec":
        return await sendTransaction(batcher, toCommands(body));
      case "subscribe":
      case "psubscribe":
        return await relayEvents(transport, request);
      default:
        throw invalidRequest("The requester serves commands, batches and subscriptions only");
    }
  }

  return {
    get upstashSyncToken() {
      return transport.session.syncToken;
    },
    set upstashSyncToken(token) {
      // The SDK has the empty string for no token.
      transport.session.syncToken = checkedSyncToken(token || undefined);
    },
    request: send as Requester["request"],
  };
}

/** The SDK leaves booleans for the server to spell. Whatever is no command is refused later. */
function toCommand(body: unknown): unknown[] {
  if (!Array.isArray(body)) return [];
  return body.map((element) => typeof element === "boolean" ? String(element) : element);
}

function toCommands(body: unknown): unknown[][] {
  return Array.isArray(body) ? body.map(toCommand) : [[]];
}

/** The SDK turns a rejection into an "error" event, so a lost connection does not go unnoticed. */
async function relayEvents(transport: Transport, { path, onMessage, signal }: SdkRequest) {
  const [route, channel, ...more] = path as ["subscribe" | "psubscribe", string, ...string[]];
  checkChannel(channel, 0);
  if (more.length > 0) throw invalidRequest("A subscription's stream has one channel");
  const connection = new AbortController();
  const close = () => connection.abort();
  signal?.addEventListener("abort", close);
  try {
    signal?.throwIfAborted();
    const stream = await openEventStream(transport, route, channel, connection);
    for (let event = stream.confirmation; !signal?.aborted; event = await stream.next()) {
      onMessage?.(event);
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  } finally {
    signal?.removeEventListener("abort", close);
    close();
  }
  return { result: 1 };
}
