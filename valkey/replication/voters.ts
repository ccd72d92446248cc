// Asks the sentinels, or the primaries of a cluster, what they think of a primary and its replicas.
import type { Redis } from "iovalkey";
import { waitAtMost } from "../../core/timers.ts";
import { kindOfErrorReply } from "../../redis/error_reply.ts";
import { splitName } from "../../redis/replication.ts";
import { supervisorOf } from "../connection/supervisor.ts";
import { ReplyError } from "../errors.ts";
import type { ServerSupervisor } from "../iovalkey/server/server_supervisor.ts";
import { type Endpoint, sentinelConnectorOf } from "../iovalkey/server/sentinel_connector.ts";
import { withoutSpan } from "../telemetry.ts";
import { type ClusterNode, isVoter, parseNodes, selfIn } from "./cluster_survey.ts";
import { distinct, type Fields, type SentinelAnswer, votersOf } from "./sentinel_survey.ts";
import type { SideConnections } from "./side_connections.ts";

/** How long the voters get for a first answer, then for a majority, and then for the rest. */
const PATIENCE_MS = { first: 2000, majority: 500, rest: 50 };
const DEFAULT_INFO_PERIOD_MS = 10_000;

/** Gives a function that asks every sentinel. It gives undefined if this user may not ask. */
export function sentinelAsker(
  client: Redis,
  connections: SideConnections,
): () => Promise<SentinelAnswer[] | undefined> {
  const connector = sentinelConnectorOf(client);
  const { name = "", sentinelMaxConnections, updateSentinels } = client.options;
  /** iovalkey learns only of the sentinels that are up when it connects. */
  let learnt: Endpoint[] = [];
  const endpointOf = ({ ip, port }: Fields) =>
    connector.sentinelNatResolve({ host: ip, port: Number(port) });

  async function ask(sentinel: Redis): Promise<SentinelAnswer> {
    const [[primary], replicas, peers] = await Promise.all([
      sentinel.call("sentinel", "master", name).then((fields) => [fields]),
      sentinel.call("sentinel", "replicas", name),
      sentinel.call("sentinel", "sentinels", name),
    ]).then((lists) => (lists as string[][][]).map((list) => list.map(toFields)));
    const hidesOne = Number(primary["num-slaves"]) > replicas.length;
    const cached = hidesOne ? await askCache(sentinel, name) : undefined;
    const { host, port } = endpointOf(primary);
    const namesOurs = (host === connector.named?.host && port === connector.named.port) ||
      primary.runid === supervisorOf<ServerSupervisor>(client).info.run_id;
    return { namesOurs, primary, replicas, peers, cached };
  }

  return async () => {
    if (client.status !== "ready") throw supervisorOf(client).failure;
    const all = [...connector.sentinelIterator.sentinels, ...learnt];
    const byKey = new Map(all.map((one) => [`sentinel ${one.host}:${one.port}`, one]));
    let isRefused = false;
    const answers = await gather(
      [...byKey].slice(0, sentinelMaxConnections).map(([key, endpoint]) =>
        connections.use(key, () => connector.connectToSentinel(endpoint), ask).catch((error) => {
          isRefused ||= isRefusal(error);
          throw error;
        })
      ),
      (answers) => distinct(answers).length > votersOf(answers) / 2,
    );
    if (answers.length === 0) return isRefused ? undefined : [];
    if (updateSentinels) learnt = answers.flatMap(({ peers }) => peers.map(endpointOf));
    return answers;
  };
}

async function askCache(sentinel: Redis, name: string): Promise<SentinelAnswer["cached"]> {
  const [cache, settings] = await Promise.all([
    sentinel.call("sentinel", "info-cache", name).catch(unlessRefusal),
    // Without arguments, it only shows the sentinel's periods.
    sentinel.call("sentinel", "debug").catch(unlessRefusal),
  ]) as [[string, [number, string][]]?, string[]?];
  const periodMs = Number(toFields(settings ?? [])["INFO-PERIOD"] ?? DEFAULT_INFO_PERIOD_MS);
  return cache && { periodMs, infos: cache[1] };
}

/**
 * The CLUSTER NODES of `client`'s server, and then those of the other primaries that answer. It gives
 * undefined if this user may not ask.
 */
export async function askCluster(
  client: Redis,
  askNode: (endpoint: Endpoint, ...command: [string, ...string[]]) => Promise<unknown>,
): Promise<ClusterNode[][] | undefined> {
  const own = await withoutSpan(() => client.call("cluster", "nodes")).then(
    (nodes) => parseNodes(String(nodes)),
    unlessRefusal,
  );
  if (!own) return undefined;
  const primaries = own.filter((node) =>
    node !== selfIn(own) && node.flags.includes("master") &&
    (isVoter(node) || !node.flags.includes("fail"))
  );
  const others = await gather(
    primaries.map(async ({ name }) =>
      parseNodes(String(await askNode(splitName(name), "cluster", "nodes")))
    ),
    (lists) => lists.map(selfIn).filter(isVoter).length + 1 > own.filter(isVoter).length / 2,
  );
  return [own, ...others];
}

/** The answers that come in time. A voter that is down holds up a majority only for a moment. */
async function gather<Answer>(
  asked: Promise<Answer>[],
  isMajority: (answers: Answer[]) => boolean,
): Promise<Answer[]> {
  const answers: Answer[] = [];
  const [first, majority] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const all = Promise.allSettled(asked.map(async (answer) => {
    answers.push(await answer);
    first.resolve();
    if (isMajority(answers)) majority.resolve();
  }));
  await waitAtMost(PATIENCE_MS.first, Promise.race([all, first.promise]));
  await waitAtMost(PATIENCE_MS.majority, Promise.race([all, majority.promise]));
  await waitAtMost(PATIENCE_MS.rest, all);
  return [...answers];
}

function unlessRefusal(error: unknown): undefined {
  if (!isRefusal(error)) throw error;
}

/** Whether the server lacks the command, or does not let this user run it. */
export function isRefusal(error: unknown): boolean {
  return error instanceof ReplyError &&
    kindOfErrorReply((error as Error).message) === "unsupported";
}

function toFields(words: string[]): Fields {
  const fields: Fields = {};
  for (let at = 0; at < words.length; at += 2) fields[words[at]] = words[at + 1];
  return fields;
}
