import type { EventEmitter } from "node:events";
import type { Cluster } from "iovalkey";
import { classified, type FailureKind, kindOf } from "../core/failure.ts";
import { text } from "../redis/bytes.ts";
import { kindOfErrorReply } from "../redis/error_reply.ts";
import { slotOf } from "../redis/slot.ts";
import type {
  RedisStore,
  RedisStoreOptions,
  Subscriber,
  SubscriberEvents,
} from "../redis/store.ts";
import { type AnyClient, close, supervisorOf } from "./connection/supervisor.ts";
import { ConnectionError } from "./errors.ts";
import { storeSender } from "./iovalkey/commands/store_command.ts";
import { ownConnection } from "./iterators/own_connection.ts";
import { lacksReplicas } from "./replication/lacks_replicas.ts";
import { leaveReplica } from "./replication/leave_replica.ts";
import { primaryFinder } from "./replication/primary.ts";
import { keyPages, sizePages } from "./scan/keyspace.ts";
import { urlFragmentOf } from "./url_fragment.ts";

const SCAN_COUNT = 1000;

/** A client or cluster as the bulk verbs, `copy` and Deno.Kv see it. */
export function redisStore(client: AnyClient, { timeout }: RedisStoreOptions): RedisStore {
  const send = storeSender(client, {
    timeoutMs: timeout && timeout * 1000,
    classify: (error) => classified(error, kindOfError(error)),
  });
  const context = (signal: AbortSignal) => ({
    send,
    signal,
    settleTimeoutMs: (timeout ?? 30) * 1000,
  });
  const { database } = supervisorOf(client);
  return {
    client,
    database,
    get url() {
      return urlOf(client, database);
    },
    urlFragment: urlFragmentOf(client),
    keyPrefix: String(client.options.keyPrefix ?? ""),
    isCluster: client.isCluster,
    get isUpstash() {
      return isUpstash.get(client) ?? false;
    },
    isRest: false,
    identify: () => checkForUpstash(client, (command) => send(command, client)),
    disconnects: () => supervisorOf(client).disconnects,
    isClosed: () => client.status === "end",
    send: (command) => send(command, client),
    primaryFinder: (key) => primaryFinder(client, send, slotOf(key)),
    lacksReplicas: () => client.isCluster && lacksReplicas(client as Cluster),
    leaveReplica: (error) => leaveReplica(client, error),
    route: () => "shared",
    scan: (glob, signal) => keyPages(client, context(signal), { glob, count: SCAN_COUNT }),
    size: (signal) => sizePages(client, context(signal)),
    openSubscriber: (events) => openSubscriber(client, events),
  };
}

/** No URL stands for a Unix socket or for sentinels, so those get a placeholder. */
function urlOf(client: AnyClient, database?: number): string {
  const host = /^[\w.-]+:\d+/.exec(supervisorOf(client).address)?.[0] ?? "HOST";
  const { tls, redisOptions } = client.options as { tls?: object; redisOptions?: { tls?: object } };
  return `${tls || redisOptions?.tls ? "valkeys" : "valkey"}://${host}${
    database ? `/${database}` : ""
  }`;
}

function kindOfError(error: Error): FailureKind {
  if (error instanceof ConnectionError) return error.outcomeUnknown ? "outcome-unknown" : "fault";
  // A cluster that has run out of redirections quotes the last reply in a plain Error.
  const isReply = error.name === "ReplyError" || error.message.startsWith("Too many Cluster");
  return isReply ? kindOfErrorReply(error.message) : "fault";
}

/** Whether the server of each client that has been asked is Upstash. */
const isUpstash = new WeakMap<AnyClient, boolean>();

/** Asks once for each client. A server that does not show its INFO counts as Valkey. */
async function checkForUpstash(client: AnyClient, send: RedisStore["send"]): Promise<void> {
  if (client.isCluster || isUpstash.has(client)) return;
  const info = await send(["INFO", "server"]).then(text, (error) => {
    if (kindOf(error) !== "unsupported") throw error;
    return "";
  });
  isUpstash.set(client, /^upstash_version:/m.test(info));
}

/** One connection beside `client` for any number of channels. */
function openSubscriber(client: AnyClient, events: SubscriberEvents): Subscriber {
  const connection = ownConnection(client);
  (connection as EventEmitter).on("message", events.onMessage).on("close", events.onLost);
  return {
    add(channel) {
      connection.subscribe(channel).then(() => events.onSubscribed(channel), ({ message }) => {
        // A channel that this user may not hear is no reason to give up the others.
        if (!/^NOPERM/.test(message)) events.onLost();
      });
    },
    delete: (channel) => void connection.unsubscribe(channel).catch(events.onLost),
    [Symbol.asyncDispose]: () => close(connection),
  };
}
