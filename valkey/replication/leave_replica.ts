import type { Redis } from "iovalkey";
import { type AnyClient, supervisorOf } from "../connection/supervisor.ts";
import { monotonicNow } from "../../core/timers.ts";

/** An address may lead to a replica for good, so a client reconnects no more often than this. */
const REST_MS = 1000;

const lastLeft = new WeakMap<AnyClient, { epoch: number; at: number }>();

/**
 * Reconnects if `error` came from a replica, and says whether the command is worth sending again.
 * A host that fails over moves its address to the new primary, and leaves old connections open.
 */
export function leaveReplica(client: AnyClient, error: Error): boolean {
  if (client.isCluster || !error.message.startsWith("READONLY")) return false;
  const { epoch, closed } = supervisorOf(client);
  if (closed || !(client as Redis).options.retryStrategy) return false;
  const last = lastLeft.get(client);
  if (last?.epoch === epoch) return true;
  if (last && monotonicNow() - last.at < REST_MS) return false;
  lastLeft.set(client, { epoch, at: monotonicNow() });
  // The commands that are in flight still get their replies.
  client.disconnect(true);
  return true;
}
