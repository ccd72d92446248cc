import { checkExpiry, LONGEST_EXPIRY_MS } from "../../../core/arguments.ts";
import type { Job } from "../../../core/bulk/batch.ts";
import type { Backend, Mutation } from "../../database/backend.ts";
import { copyKey, copyValue } from "../../database/codec/copy_input.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import { COMMIT_VERSIONSTAMP } from "../../database/codec/built_ins.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import { estimateSize } from "../../database/codec/estimate_size.ts";
import type { ByteText, StoredValue } from "../../database/codec/stored.ts";
import { encodeValue, LazyValue } from "../../database/codec/value.ts";
import { MAX_KEY_BYTES, MAX_VALUE_BYTES } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";

/** A set or a delete, weighed as the store weighs it. */
export class WriteJob implements Job<Deno.KvKey> {
  readonly id: ByteText;
  /** None for a delete. */
  readonly value?: StoredValue;
  readonly bytes: number;
  readonly keyBytes: number;
  readonly alone: boolean;
  expireIn?: number;
  /** Stands in for `expireIn`, which is worked out as the commit leaves. */
  expiresAt?: number;
  /**
   * Written even if it has expired meanwhile, since the entry that it replaces might otherwise
   * stay.
   */
  mustLand?: boolean;
  /** For an insert: the versionstamp of the one entry that it may replace. */
  replaces?: string;
  /** The caller's own array, where that does not change. */
  givenKey?: Deno.KvKey;
  readonly #isStamped: boolean;

  /** With `isStamped`, the commit's versionstamp becomes the key's last part. */
  constructor(id: ByteText, value?: StoredValue, isStamped = false) {
    if (id === "") throw new TypeError("A key cannot be empty");
    const size = value instanceof LazyValue
      ? estimateSize(value.decoded, refuseBlob)
      : value?.data.length ?? 0;
    this.id = isStamped ? `${id}\xff` : id;
    this.value = value;
    this.#isStamped = isStamped;
    // A written key counts twice towards a commit's size, and a deleted one not towards its keys'.
    this.keyBytes = value ? id.length : 0;
    this.bytes = size + id.length + this.keyBytes;
    // Two stamped keys in one commit would be the same key. What is too large should spoil no batch.
    this.alone = isStamped || size > MAX_VALUE_BYTES || id.length > MAX_KEY_BYTES;
  }

  get key(): Deno.KvKey {
    if (this.givenKey) return this.givenKey;
    const { type, key } = this.toMutation();
    return type === "set-stamped" ? [...decodeKey(key), COMMIT_VERSIONSTAMP] : decodeKey(key);
  }

  toMutation(): Mutation {
    const { id, value, expiresAt } = this;
    if (!value) return { type: "delete", key: id };
    const expireIn = expiresAt === undefined
      ? this.expireIn
      : Math.max(1, Math.min(expiresAt - Date.now(), LONGEST_EXPIRY_MS));
    return this.#isStamped
      ? { type: "set-stamped", key: id.slice(0, -1), value, expireIn }
      : { type: "set", key: id, parts: this.givenKey, value, expireIn };
  }
}

/**
 * `value` as `store` takes it. With `copies`, the caller may change it afterwards: a generator may
 * refill one buffer or object for every entry.
 */
export function valueFor(store: Backend, value: unknown, copies = false): StoredValue {
  if (store.native) return new LazyValue(copies ? copyValue(value) : value);
  return encodeValue(copies && value instanceof Uint8Array ? new Uint8Array(value) : value);
}

/** It throws for a key, a value or an expiry that the store cannot take. */
export function toSet(
  store: Backend,
  { key, value, expireIn }: { key: Deno.KvKey; value: unknown; expireIn?: number },
  copies: boolean,
): WriteJob {
  const isStamped = Array.isArray(key) && key[key.length - 1] === COMMIT_VERSIONSTAMP;
  const id = encodeKey(isStamped ? key.slice(0, -1) : key);
  const job = new WriteJob(id, valueFor(store, value, copies), isStamped);
  job.expireIn = checkExpiry(expireIn);
  if (!copies) job.givenKey = key;
  return job;
}

/** Records a key that no store takes as a failed key, and then gives nothing. */
export function toDelete(operation: KvOperation, key: Deno.KvKey): WriteJob | undefined {
  try {
    return new WriteJob(encodeKey(key));
  } catch (reason) {
    operation.fail(copyKey(key), reason);
  }
}

/** Deno's own KV takes one, and stores a reference that dies with the process. */
function refuseBlob(object: object): void {
  if (!(object instanceof Blob)) return;
  throw new TypeError("A Blob or File cannot be stored as a value, or in one; use setBlob");
}
