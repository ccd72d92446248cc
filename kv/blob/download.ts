import { Operation } from "../../core/bulk/operation.ts";
import { severalAhead } from "../../core/several_ahead.ts";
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
        const { store } = await borrowStore(options, operation);
        yield* readParts({ store, operation, keys }, head);
      },
    );
  } catch (error) {
    throwCause(error);
  }
}

async function* readParts(access: BlobAccess, head: Head): AsyncGenerator<Uint8Array, void> {
  const { store, operation, keys } = access;
  const parts = Math.ceil(head.size / PART_BYTES);
  const firsts = Array(Math.ceil(parts / MAX_READ_RANGES)).keys().map((n) => n * MAX_READ_RANGES);
  const pages = severalAhead(firsts, operation.concurrency, async function* (first) {
    const length = Math.min(MAX_READ_RANGES, parts - first);
    const partKeys = Array.from({ length }, (_, at) => keys.part(head.id, first + at));
    yield await getMany(store, operation, partKeys);
  });
  let index = 0;
  for await (const page of pages) {
    for (const { value } of page) {
      const bytes = unseal(head, index, value);
      if (!bytes && await currentId(access) === head.id) throwDamaged(keys, index);
      if (!bytes) throw keys.error("was replaced, deleted or expired while it was read");
      operation.stopped.throwIfAborted();
      yield bytes;
      operation.read = ++index;
    }
    operation.reportProgress();
  }
}

function throwDamaged(keys: BlobKeys, index: number): never {
  throw keys.error(`is damaged: part ${index} is missing, or does not match its checksum`);
}
