// What a key holds, and changes to it that are checked against the version that a visitor saw.
import { withBlob } from "../../kv/blob/access.ts";
import { BlobKeys } from "../../kv/blob/layout.ts";
import { discard, storedIds } from "../../kv/blob/leftovers.ts";
import { withStore } from "../../kv/bulk/options.ts";
import { commit } from "../../kv/bulk/write/commit.ts";
import { toSet, WriteJob } from "../../kv/bulk/write/write_job.ts";
import { encodeKey } from "../../kv/database/codec/encode_key.ts";
import { MAX_KEY_BYTES } from "../../kv/database/limits.ts";
import { blobEntry } from "../../kv/inspect/value_or_blob.ts";
import { getEntry, type KeyContents } from "../../kv/mod.ts";
import { Problem } from "../problem.ts";
import type { Visit } from "../visit.ts";

export interface Stored extends KeyContents {
  key: Deno.KvKey;
  /** The versionstamps of the value and of the blob. Each is "" where there is none. */
  version: string;
  blobVersion: string;
}

export function checkKey(key: Deno.KvKey | undefined): Deno.KvKey {
  if (!key?.length) throw new Problem(400, "A key needs at least one part.");
  if (encodeKey(key).length <= MAX_KEY_BYTES) return key;
  throw new Problem(400, `A key takes at most ${MAX_KEY_BYTES} bytes.`);
}

export async function readStored(
  { access }: Pick<Visit, "access">,
  key: Deno.KvKey,
): Promise<Stored> {
  const { entry, blob } = await getEntry(key, access);
  const head = blob && (await getEntry(new BlobKeys(key).head, access)).entry;
  return {
    key,
    entry,
    blob: head ? blobEntry(key, head) : blob,
    version: entry?.versionstamp ?? "",
    blobVersion: head?.versionstamp ?? "",
  };
}

/** Says whether the value was still as `shown`. If not, nothing is written. */
export function replaceValue(
  visit: Visit,
  shown: Stored,
  value: unknown,
  expiresAt?: number,
): Promise<boolean> {
  return withStore(visit.access, async (store, operation) => {
    const job = Object.assign(toSet(store, { key: shown.key, value }, false), { expiresAt });
    const checks = [{ key: job.id, versionstamp: shown.version || null }];
    const build = () => ({ checks, mutations: [job.toMutation()], enqueues: [] });
    return typeof await commit(store, operation, build) === "string";
  });
}

/** Says whether the value and the blob were still as `shown`. If not, nothing is deleted. */
export async function deleteStored(visit: Visit, shown: Stored): Promise<boolean> {
  const blobKeys = shown.blob && new BlobKeys(shown.key);
  const checks = ([[shown.key, shown.version], [blobKeys?.head, shown.blobVersion]] as const)
    .flatMap(([key, versionstamp]) =>
      key && versionstamp ? { key: encodeKey(key), versionstamp } : []
    );
  const mutations = checks.map(({ key }) => new WriteJob(key).toMutation());
  const outcome = await withStore(
    visit.access,
    (store, operation) => commit(store, operation, () => ({ checks, mutations, enqueues: [] })),
  );
  if (typeof outcome !== "string") return false;
  if (blobKeys) {
    await withBlob(
      blobKeys,
      visit.access,
      async (access) => discard(access, await storedIds(access)),
    );
  }
  return true;
}
