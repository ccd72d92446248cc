import { isIP } from "node:net";
import { LONGEST_TIMER_MS } from "../../core/pause.ts";
import { kindOfErrorReply } from "../../core/redis/error_reply.ts";
import { type RedisStore, redisStoreOf } from "../../core/redis/store.ts";
import type { RedisBulk } from "../../core/redis/types.ts";
import type { Valkey, ValkeyOptions } from "../../valkey/mod.ts";
import type { Address } from "./address.ts";
import { opening, ownToken, requiredToken } from "./opening.ts";
import type { Access } from "./store.ts";

/** A client of Valkey, a cluster or Upstash. Disposing waits for no reply. */
export interface Server extends Disposable {
  client: RedisBulk;
  store: RedisStore;
  /** The number of its database, on a server that has several. */
  db?: number;
}

/** The clients are loaded on demand, so that work on a file does not wait for them. */
export function openServer(address: Address, access: Access): Promise<Server> {
  return address.kind === "upstash" ? openUpstash(address, access) : openValkey(address, access);
}

function toServer(client: RedisBulk, { limits }: Access, close = () => {}): Server {
  const store = redisStoreOf(client, { timeout: limits.timeout });
  if (!store) throw new TypeError("Expected a client of Valkey or Upstash");
  return { client, store, [Symbol.dispose]: close };
}

async function openUpstash({ location }: Address, access: Access): Promise<Server> {
  const { UpstashRedis } = await import("../../upstash/mod.ts");
  const auth = {
    type: "BEARER",
    token: requiredToken("UPSTASH_REDIS_REST_TOKEN", access),
  } as const;
  const { timeout } = access.limits;
  return toServer(new UpstashRedis({ baseURL: location, auth, timeout }), access);
}

async function openValkey(address: Address, access: Access): Promise<Server> {
  const { Valkey } = await import("../../valkey/mod.ts");
  const ms = Math.min(access.limits.timeout * 1000, LONGEST_TIMER_MS);
  const password = ownToken(access);
  const options: ValkeyOptions = {
    connectTimeout: ms,
    socketTimeout: ms,
    ...password && { password },
  };
  using cleanUp = new DisposableStack();
  const node = cleanUp.adopt(new Valkey(address.location, options), (node) => node.disconnect());
  const ask = <Reply>(question: (node: Valkey) => Promise<Reply>) =>
    opening(address, access, (operation) => operation.request(() => question(node)));
  // One node of a cluster would count, copy or wipe only its own share of the keys.
  if (!await ask(isClusterNode)) {
    cleanUp.move();
    return { ...toServer(node, access, () => node.disconnect()), db: node.options.db ?? 0 };
  }
  const cluster = new Valkey.Cluster([address.location], {
    // A certificate is checked against the name, which iovalkey would swap for its address.
    dnsLookup: (host, callback) => callback(null, host),
    slotsRefreshTimeout: ms,
    redisOptions: { ...options, ...node.options.tls && { tls: await ask(tlsOfNodes) } },
  });
  return toServer(cluster, access, () => cluster.disconnect());
}

async function isClusterNode(node: Valkey): Promise<boolean> {
  try {
    const fields = await node.call("hello") as string[];
    return fields[fields.indexOf("mode") + 1] === "cluster";
  } catch (error) {
    if (kindOfErrorReply((error as Error).message) !== "unsupported") throw error;
  }
  return await node.cluster("SLOTS").then(() => true, (error) => {
    if (error.name !== "ReplyError") throw error;
    return false;
  });
}

/** Nodes that announce addresses which their certificates lack are held to the URL's host name. */
async function tlsOfNodes(seed: Valkey): Promise<{ servername?: string }> {
  const servername = seed.options.host ?? "";
  const [host = "", port] = (await seed.cluster("SLOTS"))[0]?.[2] ?? [];
  if (isIP(servername) || !isIP(host)) return {};
  const probe = seed.duplicate({ host, port, lazyConnect: true, retryStrategy: () => null });
  try {
    return await probe.connect().then(() => ({}), () => ({ servername }));
  } finally {
    probe.disconnect();
  }
}
