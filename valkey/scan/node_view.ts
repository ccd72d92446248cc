import { ReplyError } from "iovalkey";
import type { Node, NodeAddress } from "./node.ts";

export const SLOTS = 16384;

/** What a master says of itself at one moment. Of others it knows only what gossip has brought. */
export interface NodeView {
  /** 1 for each slot of which it holds every key. */
  whole: Uint8Array;
  /** Its slots that are on their way out, and to whom. */
  leaving: Map<number, NodeAddress>;
  isImporting: boolean;
  /** The ranges of slots that have an owner, whoever it is. */
  assigned: [first: number, last: number][];
  /** Changes with the connection, and when the node takes a slot while another's epoch is newer. */
  era: string;
  /** How often keys have migrated out and in. Absent for a user who may not run INFO. */
  departures?: string;
  arrivals?: string;
}

/** Asks in one round trip. A replica, and a master that has just restarted, have no view to trust. */
export async function viewOf(node: Node): Promise<NodeView | undefined> {
  const [nodes, state, statistics] = await Promise.all([
    node.ask("cluster", "nodes").then(String),
    node.ask("cluster", "info").then(String),
    node.ask("info", "commandstats").then(String, (error) => {
      if (error instanceof ReplyError) return "";
      throw error;
    }),
  ]);
  const members = nodes.trim().split("\n").map(parseMember);
  const myself = members.find(({ flags }) => flags.includes("myself"));
  if (!myself?.flags.includes("master") || !state.includes("cluster_state:ok")) return undefined;

  const whole = new Uint8Array(SLOTS);
  for (const [first, last] of myself.ranges) whole.fill(1, first, last + 1);
  const leaving = new Map<number, NodeAddress>();
  for (const [, slot, id] of myself.line.matchAll(/\[(\d+)->-(\w+)\]/g)) {
    const target = members.find((member) => member.id === id);
    if (target && whole[Number(slot)]) leaving.set(Number(slot), target.endpoint);
    whole[Number(slot)] = 0;
  }
  return {
    whole,
    leaving,
    isImporting: myself.line.includes("-<-"),
    assigned: members.flatMap(({ ranges }) => ranges),
    era: `${node.connection} ${myself.epoch}`,
    departures: /cmdstat_migrate:calls=(\d+)/.exec(statistics)?.[1],
    arrivals: /cmdstat_restore-asking:calls=(\d+)/.exec(statistics)?.[1],
  };
}

/**
 * Those of `slots` whose keys all stayed on the node between two views. To hold a slot both times
 * is not enough, for it may have left and come back. But a slot that returns brings a new epoch,
 * and a migration that is undone shows as keys going both ways.
 */
export function heldThroughout(slots: number[], before?: NodeView, after?: NodeView): number[] {
  if (!before || before.era !== after?.era) return [];
  if (before.departures !== after.departures && before.arrivals !== after.arrivals) return [];
  return slots.filter((slot) => before.whole[slot] && after.whole[slot]);
}

function parseMember(line: string) {
  const [id, address, flags, , , , epoch, , ...slots] = line.trim().split(" ");
  const [, ip, port, hostname] = /^([^@,]*):(\d+)[^,]*(?:,([^,]+))?/.exec(address) ?? [];
  const ranges = slots.filter((range) => !range.startsWith("[")).map((range): [number, number] => {
    const [first, last = first] = range.split("-").map(Number);
    return [first, last];
  });
  const endpoint = { ip, port: Number(port), hostname };
  return { line, id, endpoint, flags: flags.split(","), epoch, ranges };
}
