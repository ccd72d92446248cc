import type { Primary } from "../../../../redis/store.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";

/** These evict only keys with a TTL, and the database has none. */
const SAFE_POLICY = /^(noeviction|volatile-)/;
const OPT_OUT = 'If its data may be lost, open it with { durability: "none" }, or put ' +
  "?durability=none in its address.";

interface Server {
  /** The text of its INFO. A setting that the host hides is assumed to be safe. */
  info: string;
  isUpstash: boolean;
  primary?: Primary;
}

/**
 * The error for a server that could evict or lose the KV database, or undefined. `name` is already
 * quoted.
 */
export async function writeRefusal(
  { info, isUpstash, primary }: Server,
  name: string,
): Promise<KvStoreError | undefined> {
  const policy = /^maxmemory_policy:([\w-]+)/m.exec(info)?.[1];
  if (policy && !SAFE_POLICY.test(policy)) {
    const cure = isUpstash
      ? "Turn eviction off in the database's settings"
      : "Set maxmemory-policy to noeviction, or to a volatile-* policy";
    return new KvStoreError(
      "EVICTING_SERVER",
      `The server's policy, ${policy}, can evict the KV database ${name}. ${cure}. ${OPT_OUT}`,
    );
  }
  // Upstash always writes to disk, though not to a log that INFO would show.
  if (isUpstash || !/^aof_enabled:0/m.test(info) || !/^connected_slaves:0/m.test(info)) return;
  // The voters also know of a replica that is down. A primary that they do not name was replaced.
  const survey = primary?.hasVoters ? await primary.survey({ names: [], links: [] }) : undefined;
  if (survey && (survey.views.length === 0 || survey.views.some(({ size }) => size > 0))) return;
  return new KvStoreError(
    "NOT_DURABLE",
    "The server has neither an append-only log nor a replica, so a restart would lose commits to " +
      `the KV database ${name}. Set appendonly to yes. ${OPT_OUT}`,
  );
}
