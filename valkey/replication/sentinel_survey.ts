import { isIP } from "node:net";
import {
  infoField,
  type KnownServers,
  type Link,
  linksOf,
  splitName,
  type Standing,
  type Survey,
} from "../../redis/replication.ts";

/** A sentinel promotes no replica that has been silent for this long. */
const SILENT_TOO_LONG_MS = 5000;
/** By how much a sentinel may be late in asking a replica for its INFO. */
const INFO_JITTER_MS = 500;

/** Stands for the host of a replica that a sentinel hides. */
export const NAMELESS = "?:";

export type Fields = Record<string, string>;

/** One sentinel's replies to SENTINEL MASTER, REPLICAS, SENTINELS and INFO-CACHE. */
export interface SentinelAnswer {
  /** Whether its primary is the one to which the client is connected. */
  namesOurs: boolean;
  primary: Fields;
  replicas: Fields[];
  peers: Fields[];
  /** The last INFO of the primary and of each replica. It is asked for only if one is hidden. */
  cached?: { periodMs: number; infos: [ageMs: number, info: string][] };
}

/** A replica of which a sentinel gives no name, or another name than the primary does. */
interface Unnamed {
  port?: number;
  standing: Standing;
}

export function sentinelSurvey(answers: SentinelAnswer[], known: KnownServers): Survey {
  const epochOf = ({ primary }: SentinelAnswer) => Number(primary["config-epoch"]);
  const ours = distinct(answers).filter(({ namesOurs }) => namesOurs);
  const epoch = Math.max(0, ...ours.map(epochOf));
  const isReplaced = answers.some((answer) => epochOf(answer) > epoch);
  return {
    primary: ours.length > 0 ? nameOf(ours[0].primary) : "",
    epoch,
    voters: votersOf(answers),
    views: isReplaced ? [] : ours.map((answer) => viewOf(answer, known)),
    isFailingOver: ours.some(({ primary }) => hasFlag(primary, "failover_in_progress")),
  };
}

export function votersOf(answers: SentinelAnswer[]): number {
  return 1 + Math.max(0, ...answers.map(({ peers }) => peers.length));
}

/** A sentinel may have been asked under two addresses. It is known by the others that it lists. */
export function distinct(answers: SentinelAnswer[]): SentinelAnswer[] {
  const idOf = ({ peers }: SentinelAnswer) => peers.map(({ runid }) => runid).sort().join();
  return [...new Map(answers.map((answer) => [idOf(answer), answer])).values()];
}

function viewOf(answer: SentinelAnswer, { names, links }: KnownServers): Map<string, Standing> {
  const { primary, replicas, cached } = answer;
  const view = new Map<string, Standing>();
  const linked = links.map(({ name }) => name).filter((name) => !name.endsWith(":0"));
  const aliases: Unnamed[] = [];
  for (const replica of replicas) {
    // The primary may also be listed as a replica, under another address.
    if (replica.runid && replica.runid === primary.runid) continue;
    const isSilent = hasFlag(replica, "s_down") ||
      Number(replica["last-ok-ping-reply"]) > SILENT_TOO_LONG_MS;
    const standing = standingOf(replica["slave-priority"], isSilent);
    view.set(nameOf(replica), standing);
    if (!linked.includes(nameOf(replica))) aliases.push({ port: Number(replica.port), standing });
  }

  const listed = [primary, ...replicas].map(nameOf);
  const isReal = (name: string) => !name.startsWith(NAMELESS);
  const unlisted = new Set([...names, ...linked].filter((name) => !listed.includes(name)));
  // The sentinel will find a replica that is connected, the next time that it asks the primary.
  for (const name of linked) if (unlisted.has(name)) view.set(name, "up");
  const found = cached ? linksOf(cached.infos[0][1] ?? "").map(({ name }) => name) : linked;
  const unnamed = [...unlisted].filter((name) =>
    isReal(name) && (found.includes(name) || !linked.includes(name))
  );
  const hidden = hiddenReplicas(answer);
  for (const [name, standing] of pairByPort(unnamed, hidden, aliases, links)) {
    view.set(name, standing);
  }
  // A hidden replica for which no name is left stands under its port. Once that stand-in is in use,
  // only a link takes its place, since a name without one may be that of any server.
  const standsIn = !names.every(isReal);
  const taken = standsIn
    ? unnamed.filter((name) => linked.includes(name))
    : [...unlisted].filter((name) => unnamed.includes(name) || names.includes(name));
  const down = hidden.filter(({ standing }) => standing === "down");
  const needsNames = hidden.length - (standsIn ? down.length : 0) > taken.length;
  for (const { port = 0, standing } of needsNames ? hidden : standsIn ? down : []) {
    if (view.get(NAMELESS + port) !== "up") view.set(NAMELESS + port, standing);
  }
  return view;
}

/** The standing of each name, from the replicas that may be behind it. In doubt, it is "up". */
function* pairByPort(
  names: string[],
  hidden: Unnamed[],
  aliases: Unnamed[],
  links: Link[],
): Generator<[string, Standing]> {
  const portOf = (name: string) => splitName(name).port;
  const isHeard = (name: string) =>
    links.some((link) => link.name === name && link.offset > 0 && link.lag < 2);
  for (const [port, group] of Map.groupBy(names, portOf)) {
    // A sentinel may list a replica by its IP address, although that announces a host name.
    const hasHostName = group.some((name) => !isIP(splitName(name).host));
    let same = [...hidden, ...hasHostName ? aliases : []].filter((one) => one.port === port);
    // A replica may also announce another port than it listens on.
    if (same.length === 0) same = hidden.filter((one) => !names.map(portOf).includes(one.port!));
    if (same.length === 0) continue;
    const live = same.filter(({ standing }) => standing !== "down");
    const areLiveOnesHeard = group.filter(isHeard).length >= live.length;
    const standing = live.some(({ standing }) => standing === "up") ? "up" : live[0]?.standing;
    for (const name of group) {
      yield [name, !standing || (areLiveOnesHeard && !isHeard(name)) ? "down" : standing];
    }
  }
}

/** Those with `replica-announced no`, which SENTINEL REPLICAS leaves out and a failover does not. */
function hiddenReplicas({ primary, replicas, cached }: SentinelAnswer): Unnamed[] {
  const count = Number(primary["num-slaves"]) - replicas.length;
  if (!cached) return Array(Math.max(0, count)).fill({ standing: "up" });
  const listed = new Set([primary, ...replicas].map(({ runid }) => runid));
  const downAfterMs = Math.min(SILENT_TOO_LONG_MS, Number(primary["down-after-milliseconds"]));
  const oldestMs = cached.periodMs + INFO_JITTER_MS + downAfterMs;
  return cached.infos.slice(1).filter(([, info]) => info && !listed.has(infoField(info, "run_id")))
    .map(([ageMs, info]) => ({
      port: Number(infoField(info, "tcp_port")),
      standing: standingOf(infoField(info, "slave_priority"), ageMs > oldestMs),
    }));
}

function standingOf(priority: string, isSilent: boolean): Standing {
  return priority === "0" ? "barred" : isSilent ? "down" : "up";
}

function nameOf({ ip, port }: Fields): string {
  return `${ip}:${port}`;
}

function hasFlag({ flags }: Fields, flag: string): boolean {
  return flags.split(",").includes(flag);
}
