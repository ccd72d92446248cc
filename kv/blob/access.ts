import { BulkError } from "../../core/bulk/bulk_error.ts";
import { getMany } from "../bulk/read/get_many.ts";
import { type KvOperation, type KvOptions, withStore } from "../bulk/options.ts";
import { type BlobKeys, FORMAT, type Head, toHead } from "./layout.ts";

/** One call's way to one blob. */
export interface BlobAccess {
  kv: Deno.Kv;
  operation: KvOperation;
  keys: BlobKeys;
}

/** Runs `work` as a bulk call. A tally of parts would mean nothing, so it rejects with the cause. */
export function withBlob<Result>(
  keys: BlobKeys,
  options: KvOptions,
  work: (access: BlobAccess) => Promise<Result>,
): Promise<Result> {
  return withStore(options, (kv, operation) => work({ kv, operation, keys })).catch(throwCause);
}

export function throwCause(error: unknown): never {
  throw error instanceof BulkError ? error.cause : error;
}

export async function readHead({ kv, operation, keys }: BlobAccess): Promise<Head | undefined> {
  const [{ value, versionstamp }] = await getMany<Partial<Head>>(kv, operation, [keys.head]);
  if (versionstamp === null) return undefined;
  if (Number(value?.format) > FORMAT) {
    throw keys.error(`has format ${Number(value.format)}, and this kvkit knows format ${FORMAT}`);
  }
  return toHead(value) ?? Promise.reject(keys.error("is damaged: its head cannot be read"));
}

/** The id of the content that the blob has now, whatever else its head holds. */
export async function currentId({ kv, operation, keys }: BlobAccess): Promise<string | undefined> {
  return (await getMany<Partial<Head>>(kv, operation, [keys.head]))[0].value?.id;
}
