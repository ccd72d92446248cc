import type { Target } from "../../../core/bulk/scheduler.ts";
import { NameSet } from "../../../core/name_set.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import { encodeValue } from "../../database/codec/value.ts";
import {
  MAX_CHECKS,
  MAX_COMMIT_BYTES,
  MAX_KEY_BYTES,
  MAX_VALUE_BYTES,
} from "../../database/limits.ts";
import { stampsOf } from "../read/get_many.ts";
import type { KvOperation } from "../options.ts";
import type { WriteJob } from "./write_job.ts";

/** Sizes are estimates, so a value above this is weighed exactly. */
const SURELY_FITS_BYTES = MAX_VALUE_BYTES / 8;

/** Tallies what a `Committer` would do, and only reads. */
export function dryRunTarget(
  kv: Deno.Kv,
  operation: KvOperation,
  overwrite: boolean,
): Target<WriteJob> {
  const inserted = new NameSet();
  return {
    limits: { count: MAX_CHECKS, bytes: MAX_COMMIT_BYTES, keyBytes: Infinity },
    async send(batch) {
      const jobs = batch.filter((job) => {
        const excess = excessOf(job);
        if (excess) operation.fail(job.key, new TypeError(excess));
        return !excess;
      });
      if (overwrite || jobs.length === 0) return void (operation.applied += jobs.length);
      const found = await stampsOf(kv, operation, jobs.map(({ key }) => key));
      jobs.forEach(({ id }, index) => {
        if (!found[index].exists && inserted.add(fromByteText(id))) operation.applied++;
        else operation.skipped++;
      });
    },
  };
}

export function excessOf({ id, value, bytes }: WriteJob): string | undefined {
  if (id.length > MAX_KEY_BYTES) return `Key too large for write (max ${MAX_KEY_BYTES} bytes)`;
  if (bytes > SURELY_FITS_BYTES && storedBytes(value) > MAX_VALUE_BYTES) {
    return `Value too large (max ${MAX_VALUE_BYTES} bytes)`;
  }
}

function storedBytes(value: unknown): number {
  try {
    return encodeValue(value).data.length;
  } catch {
    // Only Deno's own store can weigh a CryptoKey, and it came out of one.
    return 0;
  }
}
