import { Operation } from "../../core/bulk/operation.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { borrowStore, type KvOptions } from "../bulk/options.ts";
import { getMany } from "../bulk/read/get_many.ts";
import { MAX_READ_RANGES } from "../database/limits.ts";
import { type BlobAccess, currentId, throwCause } from "./access.ts";
import { type BlobKeys, type Head, PART_BYTES, unseal } from "./layout.ts";

/** The content that `head` names, part by part. It throws at the first that does not check out. */
export async function* download(
  keys: BlobKeys,
  head: Head,
  options: KvOptions,
): AsyncGenerator<Uint8Array, void> {
  if (head.inline) return yield unseal(head, 0, head.inline)?.slice() ?? throwDamaged(keys, 0);
  try {
    yield* Operation.stream<Deno.KvKey, Uint8Array>(
      traced("readBlob", options),
      async function* (operation) {
        using borrowed = await borrowStore(options);
        yield* readParts({ store: borrowed.store, operation, keys }, head);
      },
    );
  } catch (error) {
    throwCause(error);
  }
}

async function* readParts(access: BlobAccess, head: Head): AsyncGenerator<Uint8Array, void> {
  const { store, operation, keys } = access;
  const parts = Math.ceil(head.size / PART_BYTES);
  const ahead: Promise<Deno.KvEntryMaybe<unknown>[]>[] = [];
  let [asked, index] = [0, 0];
  try {
    while (index < parts) {
      while (asked < parts && ahead.length < operation.concurrency) {
        const length = Math.min(MAX_READ_RANGES, parts - asked);
        const page = getMany(
          store,
          operation,
          Array.from({ length }, () => keys.part(head.id, asked++)),
        );
        // It is awaited later, and must not count as an unhandled rejection before that.
        page.catch(() => {});
        ahead.push(page);
      }
      for (const { value } of await ahead.shift()!) {
        const bytes = unseal(head, index, value);
        if (!bytes && await currentId(access) === head.id) throwDamaged(keys, index);
        if (!bytes) throw keys.error("was replaced, deleted or expired while it was read");
        operation.stopped.throwIfAborted();
        yield bytes;
        operation.read = ++index;
      }
      operation.reportProgress();
    }
  } finally {
    await Promise.allSettled(ahead);
  }
}

function throwDamaged(keys: BlobKeys, index: number): never {
  throw keys.error(`is damaged: part ${index} is missing, or does not match its checksum`);
}
