import { BulkError } from "../../core/bulk/bulk_error.ts";
import { type KvOperation, type KvOptions, withStore } from "../bulk/options.ts";
import { getMany } from "../bulk/read/get_many.ts";
import { commit } from "../bulk/write/commit.ts";
import { buildCommit } from "../database/atomic_operation.ts";
import type { Backend } from "../database/backend.ts";
import { type BlobKeys, FORMAT, type Head, toHead } from "./layout.ts";

/** One call's way to one blob. */
export interface BlobAccess {
  store: Backend;
  operation: KvOperation;
  keys: BlobKeys;
}

/** Runs `work` as a bulk call. A tally of parts would mean nothing, so it rejects with the cause. */
export function withBlob<Result>(
  keys: BlobKeys,
  options: KvOptions,
  work: (access: BlobAccess) => Promise<Result>,
): Promise<Result> {
  return withStore(options, (store, operation) => work({ store, operation, keys })).catch(
    throwCause,
  );
}

/** Commits what `fill` adds, and gives the versionstamp unless a check failed. */
export async function commitTo(
  { store, operation }: BlobAccess,
  fill: (atomic: Deno.AtomicOperation) => unknown,
): Promise<string | undefined> {
  const outcome = await commit(store, operation, () => buildCommit(fill));
  return typeof outcome === "string" ? outcome : undefined;
}

export function throwCause(error: unknown): never {
  throw error instanceof BulkError ? error.cause : error;
}

export async function readHead({ store, operation, keys }: BlobAccess): Promise<Head | undefined> {
  const [{ value, versionstamp }] = await getMany<Partial<Head>>(store, operation, [keys.head]);
  if (versionstamp === null) return undefined;
  if (Number(value?.format) > FORMAT) {
    throw keys.error(`has format ${Number(value.format)}, and this kvkit knows format ${FORMAT}`);
  }
  return toHead(value) ?? Promise.reject(keys.error("is damaged: its head cannot be read"));
}

/** The id of the content that the blob has now, whatever else its head holds. */
export async function currentId(
  { store, operation, keys }: BlobAccess,
): Promise<string | undefined> {
  return (await getMany<Partial<Head>>(store, operation, [keys.head]))[0].value?.id;
}
