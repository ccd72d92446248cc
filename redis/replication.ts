// What a client tells of a primary's replicas. kv/backends/redis/durability/ has the rule that uses it.

/** A connection of a replica to its primary, as the primary lists it. */
export interface Link {
  /** The replica's "host:port". */
  name: string;
  /** How much of the primary's history it has acknowledged. 0 until its full sync has ended. */
  offset: number;
  /** Seconds since the primary heard from it. A healthy one speaks every second. */
  lag: number;
  /** Whether it is the half of a dual-channel sync that stays. */
  isMainChannel?: boolean;
  /** Whether its snapshot may be from offset 0, so that it has had nothing to acknowledge yet. */
  mayBeSynced?: boolean;
}

/** The servers that the caller knows of, for a voter that does not list them all by name. */
export interface KnownServers {
  names: string[];
  links: Link[];
}

/**
 * What a voter thinks of a server. The settings of one that is "barred" forbid its election, and one
 * that is "foreign" belongs to another shard.
 */
export type Standing = "up" | "down" | "barred" | "foreign";

export interface Survey {
  /** The name that the voters have for this primary. */
  primary: string;
  /** Changes when the voters choose this primary anew. */
  epoch: number;
  /** How many voters there are, with those that did not answer. */
  voters: number;
  /**
   * For each voter that names this primary, the other servers that it knows, by name. It is empty
   * if any voter has heard of a later primary.
   */
  views: Map<string, Standing>[];
  isFailingOver: boolean;
  /** Whether an operator can have a barred server elected all the same, as in a cluster. */
  mayElectBarred?: boolean;
}

/** The value of one field in the text of INFO, or "". */
export function infoField(info: string, name: string): string {
  // A search for the line break as well would stop at every line.
  let at = info.indexOf(name);
  while (at >= 0 && (info[at - 1] !== "\n" || info[at + name.length] !== ":")) {
    at = info.indexOf(name, at + 1);
  }
  return at < 0 ? "" : info.slice(at + name.length + 1, info.indexOf("\r", at));
}

const LINK = /\nslave\d+:ip=([^,]*),port=(\d+),state=(\w+),offset=(\d+),lag=(-?\d+)/g;

export function linksOf(info: string): Link[] {
  const links: Link[] = [];
  for (let match; (match = LINK.exec(info));) {
    const [, host, port, state, offset, lag] = match;
    links.push({
      name: `${host}:${port}`,
      offset: state === "online" ? Number(offset) : 0,
      // The primary reads two clocks for it, so at the turn of a second it can say -1.
      lag: Math.max(0, Number(lag)),
      isMainChannel: state === "bg_transfer",
      mayBeSynced: offset === "0" && state === "online" &&
        infoField(info, "repl_backlog_first_byte_offset") === "1",
    });
  }
  return links;
}

/** The host and the port of a server's name. An IPv6 host has colons of its own. */
export function splitName(name: string): { host: string; port: number } {
  const colon = name.lastIndexOf(":");
  return { host: name.slice(0, colon), port: Number(name.slice(colon + 1)) };
}
