import { backoff } from "../../core/retry.ts";
import { kindOf } from "../../core/failure.ts";
import { pause } from "../../core/timers.ts";
import { text } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import { infoField, linksOf } from "../replication.ts";

const PROBE_LIFETIME_MS = "600000";
/** With the backoff between them, about ten seconds. */
const LOOKS_AT_REPLICAS = 12;

/**
 * Whether writing to `to` would change `from`. Addresses cannot tell, since one database can have
 * many, so a key of a new name is set at the destination and deleted at the source. A read could go
 * to a replica that has not got it yet; a write cannot.
 */
export async function overlaps(from: Endpoint, to: Endpoint): Promise<boolean> {
  const [shorter, longer] = [from, to].map(({ store }) => store.keyPrefix)
    .sort((a, b) => a.length - b.length);
  if (!longer.startsWith(shorter)) return false;
  const probe = `${longer}kvkit-probe:${crypto.randomUUID()}`;
  try {
    await to.ask("PSETEX", probe, PROBE_LIFETIME_MS, "");
    const deleted = await from.ask("UNLINK", probe).then(Number, (error) => {
      if (kindOf(error) === "outcome-unknown") throw error;
    });
    if (deleted) return true;
    await awaitReplication(from, to, deleted === undefined);
    return Number(await from.ask("EXISTS", probe)) === 1;
  } finally {
    await to.operation.cleanUp(() => to.store.send(["UNLINK", probe]));
  }
}

/** Waits until the source has all that the destination holds now, if it may be its replica. */
async function awaitReplication(from: Endpoint, to: Endpoint, refusesWrites: boolean) {
  // A cluster is read on its masters, and Upstash shows no replicas.
  if ([from, to].some(({ store }) => store.isUpstash || store.isCluster)) return;
  const goal = await replicationOf(to);
  for (let looks = 1; goal; looks++) {
    const source = await replicationOf(from);
    if (source ? source.id !== goal.id : !refusesWrites) return;
    // A source that will not say what it is could be any of the destination's replicas.
    const offsets = source ? [source.offset] : (await replicationOf(to))!.replicaOffsets;
    if (offsets.every((offset) => offset >= goal.offset)) return;
    if (looks === LOOKS_AT_REPLICAS) {
      throw new Error("The source may be a replica of the destination that has fallen behind");
    }
    await pause(backoff(looks), to.operation.stopped);
  }
}

async function replicationOf(end: Endpoint) {
  const info = text(await end.askIfSupported("INFO", "replication") ?? "");
  const [id, offset] = [infoField(info, "master_replid"), infoField(info, "master_repl_offset")];
  const replicaOffsets = linksOf(info).map(({ offset }) => offset);
  return id ? { id, offset: Number(offset), replicaOffsets } : undefined;
}
