// How a blob is stored: format 1, which docs/internals/blob-format.md describes.
import { isPlainObject } from "../../core/arguments.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { MAX_KEY_BYTES, MAX_VALUE_BYTES } from "../database/limits.ts";

export const FORMAT = 1;
const MARKER = "kvkit-blob";
const CHECKSUM_BYTES = 4;
export const PART_BYTES = MAX_VALUE_BYTES - CHECKSUM_BYTES;
/** Up to this, the content stands in the head itself, beside the longest type. */
export const INLINE_BYTES = 60_000;
/** The head and these fit in one commit, whatever the length of their keys. */
export const PARTS_IN_ONE_COMMIT = 10;
export const LONGEST_TYPE = 1000;

export interface Head {
  format: number;
  size: number;
  type: string;
  /** Unix time in milliseconds. It holds even where the store is slow to remove the entry. */
  expiresAt?: number;
  /** Names this content, and is the key part under which its parts lie. */
  id: string;
  /** The one part of a small blob. */
  inline?: Uint8Array;
}

/** The keys of one blob. */
export class BlobKeys {
  readonly head: Deno.KvKey;
  readonly #name: string;

  /** Throws for a key that leaves no room for its parts. */
  constructor(key: Deno.KvKey) {
    if (encodeKey(key) === "") throw new TypeError("A blob's key cannot be empty");
    this.head = [...structuredClone(key), MARKER];
    this.#name = Deno.inspect(key, { breakLength: Infinity });
    const added = encodeKey([MARKER, newId(), 0]).length;
    if (encodeKey(key).length + added > MAX_KEY_BYTES) {
      throw new TypeError(`A blob's key takes at most ${MAX_KEY_BYTES - added} bytes`);
    }
  }

  /** It exists while that content is being written, and its parts are below it. */
  draft(id: string): Deno.KvKey {
    return [...this.head, id];
  }

  part(id: string, index: number): Deno.KvKey {
    return [...this.head, id, index];
  }

  error(what: string): Error {
    return new Error(`The blob ${this.#name} ${what}`);
  }
}

/** Ids sort by when they were made. */
export function newId(): string {
  return Date.now().toString(16).padStart(12, "0") + crypto.randomUUID().slice(-12);
}

/** The key of the blob that the entry at `key` belongs to, if it does. */
export function blobKeyOf(key: Deno.KvKey): Deno.KvKey | undefined {
  const at = key.lastIndexOf(MARKER);
  return at > 0 && at >= key.length - 3 ? key.slice(0, at) : undefined;
}

/** Undefined for a value that is no head of this format. */
export function toHead(value: unknown): Head | undefined {
  if (!isPlainObject(value) || value.format !== FORMAT) return undefined;
  const { size, type, id, inline = new Uint8Array() } = value;
  const isSound = Number.isSafeInteger(size) && Number(size) >= 0 && typeof type === "string" &&
    typeof id === "string" && inline instanceof Uint8Array;
  return isSound ? value as unknown as Head : undefined;
}

/** A part as it is stored: a checksum, which also covers where it belongs, and then its bytes. */
export function seal(id: string, index: number, bytes: Uint8Array): Uint8Array {
  const sealed = new Uint8Array(CHECKSUM_BYTES + bytes.length);
  new DataView(sealed.buffer).setUint32(0, checksum(id, index, bytes));
  sealed.set(bytes, CHECKSUM_BYTES);
  return sealed;
}

/** The part's bytes, or undefined if they do not check out. */
export function unseal(head: Head, index: number, sealed: unknown): Uint8Array | undefined {
  const length = Math.min(PART_BYTES, head.size - index * PART_BYTES);
  if (!(sealed instanceof Uint8Array) || sealed.length !== CHECKSUM_BYTES + length) {
    return undefined;
  }
  const bytes = sealed.subarray(CHECKSUM_BYTES);
  const stored = new DataView(sealed.buffer, sealed.byteOffset).getUint32(0);
  return stored === checksum(head.id, index, bytes) ? bytes : undefined;
}

function checksum(id: string, index: number, bytes: Uint8Array): number {
  // Loaded on demand, since an import would slow the start of every program that uses /kv.
  const { crc32 } = globalThis.process.getBuiltinModule("node:zlib");
  const place = crc32(`${id}:${index}:`);
  return bytes.length === 0 ? place : crc32(bytes, place);
}
