// What an import and a copy share.
import type { Target } from "../../core/bulk/scheduler.ts";
import type { KvOperation } from "../bulk/options.ts";
import { Committer } from "../bulk/write/committer.ts";
import { dryRunTarget } from "../bulk/write/dry_run.ts";
import type { Expiry } from "../bulk/write/expiry.ts";
import type { WriteJob } from "../bulk/write/write_job.ts";
import type { Backend } from "../database/backend.ts";

/** How an import or a copy writes. */
export interface RestoreOptions {
  /**
   * Replace keys that exist, instead of skipping them.
   * @default {false}
   */
  overwrite?: boolean;
  /**
   * Make the destination's selected entries equal to the source's: write those that differ, in
   * value or in expiry, and then delete the rest. Nothing is deleted if the source was not read
   * whole, or if any key failed. The result's `skipped` counts the entries that were equal, and
   * `deleted` those that went. A destination that hides expiry has every entry written again.
   * @default {false}
   */
  mirror?: boolean;
  /** Told each key that a mirror deletes, or would delete in a dry run. */
  onDelete?(key: Deno.KvKey): void;
  /** When the entries expire, in the place of their own expiry. */
  expireIn?: Expiry;
  /**
   * Read and check everything, write nothing, and give the result that a real run would.
   * @default {false}
   */
  dryRun?: boolean;
}

export const RESTORE_OPTIONS = ["overwrite", "mirror", "onDelete", "expireIn", "dryRun"];

export function targetFor(
  store: Backend,
  operation: KvOperation,
  { overwrite = false, dryRun }: RestoreOptions,
): Target<WriteJob> {
  if (dryRun) return dryRunTarget(store, operation, overwrite);
  return new Committer(store, operation, { inserts: !overwrite });
}
