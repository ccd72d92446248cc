import { checkExpiry } from "../../../core/arguments.ts";
import type { Job } from "../../../core/bulk/batch.ts";
import { COMMIT_VERSIONSTAMP, encodeKey } from "../../database/codec/encode_key.ts";
import { MAX_KEY_BYTES, MAX_VALUE_BYTES } from "../../database/limits.ts";
import { estimateSize } from "../../database/codec/estimate_size.ts";
import type { KvOperation } from "../options.ts";

/** A set or a delete, weighed as the store weighs it. */
export interface WriteJob extends Job<Deno.KvKey> {
  id: string;
  value?: unknown;
  /** Set once the store has found the value too large as it came. */
  isCompact?: boolean;
  expireIn?: number;
  /** Stands in for `expireIn`, which is worked out as the commit leaves. */
  expiresAt?: number;
  /**
   * Written even if it has expired meanwhile, since the entry that it replaces might otherwise
   * stay.
   */
  mustLand?: boolean;
  /** For an insert: the versionstamp of an expired entry that is still in the way. */
  replaces?: string | null;
}

/** Records a key or expiry that no store takes as a failed key, and then gives nothing. */
export function toSet(
  operation: Pick<KvOperation, "fail">,
  key: Deno.KvKey,
  value: unknown,
  expireIn: number | undefined,
): WriteJob | undefined {
  try {
    // Keys that end in kv.commitVersionstamp() would be one and the same key within a commit.
    const stamped = Array.isArray(key) && typeof key[key.length - 1] === "symbol";
    const id = stamped ? stampedId(key) : idOf(key);
    const size = estimateSize(value, refuseBlob);
    return {
      key,
      id,
      value,
      expireIn: checkExpiry(expireIn),
      // The store counts a written key twice towards the total.
      bytes: size + 2 * id.length,
      keyBytes: id.length,
      // The store has the last word on what is too large, but need not refuse a full commit for it.
      alone: stamped || size > MAX_VALUE_BYTES || id.length > MAX_KEY_BYTES,
    };
  } catch (reason) {
    operation.fail(key, reason);
  }
}

/** Like {@linkcode toSet}. Deleted keys do not count towards the limit on key bytes. */
export function toDelete(operation: KvOperation, key: Deno.KvKey): WriteJob | undefined {
  try {
    const id = idOf(key);
    return { key, id, bytes: id.length, keyBytes: 0, alone: id.length > MAX_KEY_BYTES };
  } catch (reason) {
    operation.fail(key, reason);
  }
}

/** Deno's own KV takes one, and stores a reference that dies with the process. */
function refuseBlob(object: object): void {
  if (!(object instanceof Blob)) return;
  throw new TypeError("A Blob or File cannot be stored as a value, or in one; use setBlob");
}

function idOf(key: Deno.KvKey): string {
  const id = encodeKey(key);
  if (id === "") throw new TypeError("A key cannot be empty");
  return id;
}

function stampedId(key: Deno.KvKey): string {
  if (key.at(-1) !== COMMIT_VERSIONSTAMP) return idOf(key);
  return `${idOf(key.slice(0, -1))}\xff`;
}
