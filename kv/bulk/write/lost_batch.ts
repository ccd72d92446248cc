// A remote does not tell whether a commit without a reply was applied, but its keys show it.
import { sameValue } from "../same_value.ts";
import { getMany } from "../read/get_many.ts";
import type { KvOperation } from "../options.ts";
import type { WriteJob } from "./write_job.ts";

/** "set" and "delete" have no checks. "insert" sets only the keys that do not exist. */
export type CommitKind = "set" | "insert" | "delete";

/**
 * "unknown" means that the batch seems to have been applied and then changed by someone else, but
 * that the store may have been so before. Neither sending it again nor leaving it is then safe.
 */
export type Verdict = "applied" | "send-again" | "unknown";

export interface LostBatch {
  kind: CommitKind;
  jobs: WriteJob[];
  /**
   * A versionstamp that the call was given before it sent the batch. The call's first batches have
   * none.
   */
  floor: string | undefined;
}

export async function judgeLostBatch(
  kv: Deno.Kv,
  operation: KvOperation,
  { kind, jobs, floor }: LostBatch,
): Promise<Verdict> {
  // Such a key is a new one with each commit, and cannot be looked up.
  if (jobs.some(({ key }) => typeof key.at(-1) === "symbol")) return "unknown";
  const last = [...new Map(jobs.map((job) => [job.id, job])).values()];
  const entries = await getMany(kv, operation, last.map(({ key }) => key));
  const stamps = entries.flatMap(({ versionstamp }) => versionstamp ?? []).sort();
  const [oldest] = stamps;
  // Had the batch been applied, none of its keys would be older than it.
  if (floor !== undefined && oldest <= floor) return "send-again";
  const missing = last.length - stamps.length;
  const ofOldest = stamps.lastIndexOf(oldest) + 1;
  const asWritten = kind === "delete" ? missing : entries.filter((entry, index) => {
    return entry.versionstamp === oldest && sameValue(entry.value, last[index].value);
  }).length;
  if (asWritten === 0) return "send-again";
  // The oldest commit wrote another value to one of the keys, so it is not this batch.
  if (kind !== "delete" && asWritten < ofOldest) return "send-again";
  // All that differs was written during the call, and so may count as later than the batch.
  if (floor !== undefined && (kind === "delete" || missing === 0)) return "applied";
  // The same values may be from before the call, and then have another expiry.
  if (asWritten === last.length) return kind === "set" ? "send-again" : "applied";
  // An insert overwrites nothing, and one that resumes an earlier run looks just like this.
  if (kind === "insert" && floor === undefined) return "send-again";
  return asWritten * 2 < last.length ? "send-again" : "unknown";
}
