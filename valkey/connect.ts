import { isIP } from "node:net";
import { kindOfErrorReply } from "../redis/error_reply.ts";
import { Valkey, type ValkeyClient } from "./clients.ts";
import type { ProcessOptions } from "./connection/keep_alive.ts";

const SENTINEL_PORT = 26379;
const TEXT_OPTION = /(name|password|prefix|host|path|master|sentinel)$/i;
const NUMBER_OR_BOOLEAN = /^(0|-?[1-9]\d*|true|false|null)$/;

/**
 * A client of whatever is at `url`: one server, the cluster that it is a node of, or the master that
 * sentinels know by the name in `?master=`. It keeps the process alive only while it has work, and
 * disconnects when `closed` aborts, which the caller must also see to after a failure.
 */
export async function connect(
  address: string,
  given: ProcessOptions,
  closed: AbortSignal,
): Promise<ValkeyClient> {
  const [url, inQuery] = takeOptions(address);
  const options: ProcessOptions = { ...given, ...inQuery, keepsProcess: "while-busy" };
  const own = <Client extends ValkeyClient>(client: Client) => {
    if (closed.aborted) client.disconnect();
    closed.addEventListener("abort", () => client.disconnect());
    return client;
  };
  if (new URL(url).searchParams.has("master")) return own(throughSentinels(url, options));

  const node = own(new Valkey(url, options));
  const mode = await modeOf(node);
  if (mode === "sentinel") {
    throw new TypeError("This server is a sentinel. Name its master in the address: ?master=NAME");
  }
  // One node of a cluster would serve only its own share of the keys.
  if (mode !== "cluster") return node;
  const tls = node.options.tls && await tlsOfNodes(node, own);
  const { connectTimeout, family, keyPrefix } = node.options;
  node.disconnect();
  return own(
    new Valkey.Cluster([url], {
      // A certificate is checked against the name, which iovalkey would swap for its address.
      dnsLookup: (host, callback) => callback(null, host),
      slotsRefreshTimeout: connectTimeout,
      redisOptions: { ...options, family, keyPrefix, ...tls && { tls } },
    }),
  );
}

/**
 * Moves the numbers and booleans of the query into options. iovalkey would leave them as text, and
 * so take "false" for true, and a `maxRetriesPerRequest` of "3" for no limit.
 */
function takeOptions(address: string): [url: string, options: ProcessOptions] {
  const url = new URL(address);
  const typed = [...url.searchParams]
    .filter(([name, text]) => !TEXT_OPTION.test(name) && NUMBER_OR_BOOLEAN.test(text));
  for (const [name] of typed) url.searchParams.delete(name);
  return [url.href, Object.fromEntries(typed.map(([name, text]) => [name, JSON.parse(text)]))];
}

/** "standalone", "cluster" or "sentinel". */
async function modeOf(node: Valkey): Promise<string> {
  try {
    const fields = await node.call("hello") as string[];
    return fields[fields.indexOf("mode") + 1];
  } catch (error) {
    if (kindOfErrorReply((error as Error).message) !== "unsupported") throw error;
  }
  return await node.cluster("SLOTS").then(() => "cluster", (error) => {
    if (error.name !== "ReplyError") throw error;
    return "standalone";
  });
}

/** Nodes that announce addresses which their certificates lack are held to the URL's host name. */
async function tlsOfNodes(
  seed: Valkey,
  own: (client: Valkey) => Valkey,
): Promise<{ servername?: string }> {
  const servername = seed.options.host ?? "";
  const [host = "", port] = (await seed.cluster("SLOTS"))[0]?.[2] ?? [];
  if (isIP(servername) || !isIP(host)) return {};
  const probe = own(seed.duplicate({ host, port, lazyConnect: true, retryStrategy: () => null }));
  try {
    return await probe.connect().then(() => ({}), () => ({ servername }));
  } finally {
    probe.disconnect();
  }
}

/** The URL's host is one sentinel, and each `sentinel` parameter is another. */
function throughSentinels(url: string, options: ProcessOptions): Valkey {
  const { host, searchParams } = new URL(url);
  const sentinels = [host, ...searchParams.getAll("sentinel")].map((address) => {
    const parsed = URL.parse(`valkey://${address}`);
    if (!parsed?.hostname) throw new TypeError("Write each sentinel as sentinel=HOST:PORT");
    const port = Number(parsed.port || SENTINEL_PORT);
    return { host: parsed.hostname.replace(/^\[|\]$/g, ""), port };
  });
  const { username, password, tls } = new Valkey(url, { ...options, lazyConnect: true }).options;
  return new Valkey(url, {
    ...options,
    name: searchParams.get("master")!,
    sentinels,
    ...!searchParams.has("sentinelPassword") &&
      { sentinelUsername: username, sentinelPassword: password },
    ...tls && { tls: {}, sentinelTLS: {}, enableTLSForSentinelMode: true },
  });
}
