import { ReplyError } from "iovalkey";
import { SLOTS } from "../../redis/slot.ts";
import type { Node, NodeAddress } from "./node.ts";

/** What a master says of itself at one moment. What it says of other nodes may be out of date. */
export interface NodeView {
  /** 1 for each slot that it owns and that is not migrating, so that it holds every key. */
  stable: Uint8Array;
  /** Its slots that are migrating, and to which node. */
  migrating: Map<number, NodeAddress>;
  isImporting: boolean;
  /** The ranges of slots that have an owner, whoever it is. */
  assigned: [first: number, last: number][];
  /** The connection's number and the node's config epoch, which rises when it takes over a slot. */
  generation: string;
  /** How often keys have migrated out and in. Absent for a user who may not run INFO. */
  migratedOut?: string;
  migratedIn?: string;
}

/** Asks in one round trip. Gives undefined for a replica, or a master whose cluster state is not ok. */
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

  const stable = new Uint8Array(SLOTS);
  for (const [first, last] of myself.ranges) stable.fill(1, first, last + 1);
  const migrating = new Map<number, NodeAddress>();
  for (const [, slot, id] of myself.line.matchAll(/\[(\d+)->-(\w+)\]/g)) {
    const target = members.find((member) => member.id === id);
    if (target && stable[Number(slot)]) migrating.set(Number(slot), target.endpoint);
    stable[Number(slot)] = 0;
  }
  return {
    stable,
    migrating,
    isImporting: myself.line.includes("-<-"),
    assigned: members.flatMap(({ ranges }) => ranges),
    generation: `${node.connection} ${myself.epoch}`,
    migratedOut: /cmdstat_migrate:calls=(\d+)/.exec(statistics)?.[1],
    migratedIn: /cmdstat_restore-asking:calls=(\d+)/.exec(statistics)?.[1],
  };
}

/**
 * Those of `slots` whose keys all stayed on the node between two views. To hold a slot both times
 * is not enough, for it may have left and come back. But a slot that returns brings a new epoch,
 * and a migration that is undone shows as keys going both ways.
 */
export function heldThroughout(slots: number[], before?: NodeView, after?: NodeView): number[] {
  if (!before || before.generation !== after?.generation) return [];
  if (before.migratedOut !== after.migratedOut && before.migratedIn !== after.migratedIn) return [];
  return slots.filter((slot) => before.stable[slot] && after.stable[slot]);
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
