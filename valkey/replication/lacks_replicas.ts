import type { Cluster } from "iovalkey";
import { monotonicNow } from "../../core/timers.ts";
import { withoutSpan } from "../telemetry.ts";
import { isVoter, parseNodes } from "./cluster_survey.ts";
import { isRefusal } from "./voters.ts";

const TRUSTED_MS = 1000;

interface Knowledge {
  /** When the cluster was last asked and had none, or false once it has had one. */
  askedAt: number | false;
  asking?: Promise<boolean>;
}

const known = new WeakMap<Cluster, Knowledge>();

/**
 * Whether the cluster has no replica at all, as of a second ago. Then nothing can be promoted,
 * and a call need not know which node answered it, which is hard while its slot moves.
 */
export function lacksReplicas(cluster: Cluster): boolean | Promise<boolean> {
  if (!known.has(cluster)) known.set(cluster, { askedAt: -Infinity });
  const knowledge = known.get(cluster)!;
  if (knowledge.askedAt === false) return false;
  const now = monotonicNow();
  if (now - knowledge.askedAt < TRUSTED_MS) return true;
  return knowledge.asking ??= withoutSpan(() => cluster.call("cluster", "nodes")).then((text) => {
    // A spare primary is none, but one that has failed may have been replaced.
    const hasNone = parseNodes(String(text)).every((node) =>
      isVoter(node) || !node.flags.some((flag) => flag === "slave" || flag.startsWith("fail"))
    );
    knowledge.askedAt = hasNone && now;
    return hasNone;
  }, (error) => {
    if (isRefusal(error)) knowledge.askedAt = false;
    return false;
  }).finally(() => knowledge.asking = undefined);
}
