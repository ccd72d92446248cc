import type { Target } from "../../../core/bulk/scheduler.ts";
import { NameSet } from "../../../core/name_set.ts";
import { toAtomic } from "../../backends/foreign/to_atomic.ts";
import type { Backend, Commit } from "../../database/backend.ts";
import { checkCommit } from "../../database/check_limits.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import { estimateSize } from "../../database/codec/estimate_size.ts";
import { Encoding, type StoredValue } from "../../database/codec/stored.ts";
import { encodeValue, LazyValue } from "../../database/codec/value.ts";
import { MAX_CHECKS, MAX_COMMIT_BYTES, MAX_VALUE_BYTES } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import { lookUp } from "../read/get_many.ts";
import type { WriteJob } from "./write_job.ts";

/** A value whose estimate is above this is weighed exactly. */
const SURELY_FITS_BYTES = MAX_VALUE_BYTES / 8;
const WEIGHTLESS: StoredValue = { encoding: Encoding.bytes, data: new Uint8Array() };

/** Tallies what a `Committer` would do, and only reads. */
export function dryRunTarget(
  store: Backend,
  operation: KvOperation,
  overwrite: boolean,
): Target<WriteJob> {
  const inserted = new NameSet();
  return {
    limits: { count: MAX_CHECKS, bytes: MAX_COMMIT_BYTES, keyBytes: Infinity },
    async send(batch) {
      const jobs = batch.filter((job) => {
        try {
          rehearse(store, { checks: [], mutations: [job.toMutation()], enqueues: [] });
          return true;
        } catch (reason) {
          operation.fail(job.key, reason);
        }
      });
      if (overwrite || jobs.length === 0) return void (operation.applied += jobs.length);
      const found = await lookUp(store, operation, jobs.map(({ id }) => id));
      jobs.forEach(({ id }, index) => {
        if (!found[index] && inserted.add(fromByteText(id))) operation.applied++;
        else operation.skipped++;
      });
    },
  };
}

/** Throws what `store` would say about the values and the sizes in `commit`, and sends nothing. */
export function rehearse(store: Backend, commit: Commit): void {
  if (store.native) toAtomic(store.native, commit);
  const mutations = commit.mutations.map((mutation) =>
    mutation.type === "delete" ? mutation : { ...mutation, value: weighed(mutation.value) }
  );
  checkCommit({ ...commit, mutations });
}

function weighed(value: StoredValue): StoredValue {
  if (!(value instanceof LazyValue)) return value;
  try {
    return estimateSize(value.decoded) > SURELY_FITS_BYTES
      ? encodeValue(value.decoded)
      : WEIGHTLESS;
  } catch {
    // Deno's own store has taken it, and alone can weigh a CryptoKey.
    return WEIGHTLESS;
  }
}
