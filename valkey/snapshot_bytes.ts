import { Buffer } from "node:buffer";
import type { Bytes } from "./bytes_commands.ts";

const LARGE = 64 * 1024;
const latest = new WeakMap<Bytes, WeakRef<Buffer>>();

/**
 * Copies `bytes`, since a command is written later and the caller may reuse them at once. A large
 * value that is sent many times, unchanged, shares one copy.
 */
export function snapshotBytes(bytes: Bytes): Buffer {
  const view = ArrayBuffer.isView(bytes)
    ? new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength)
    : new Uint8Array(bytes);
  if (view.length < LARGE) return Buffer.from(view);
  const previous = latest.get(bytes)?.deref();
  if (previous?.equals(view)) return previous;
  const copy = Buffer.from(view);
  latest.set(bytes, new WeakRef(copy));
  return copy;
}
