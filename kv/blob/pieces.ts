import { unlessAborted } from "../../core/promises.ts";
import { PART_BYTES } from "./layout.ts";

/** What `setBlob` stores. Text is stored as UTF-8. */
export type BlobData =
  | string
  | ArrayBufferView
  | ArrayBuffer
  | Blob
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>;

export function checkData(data: unknown): void {
  if (typeof data === "string" && !data.isWellFormed()) {
    throw new TypeError("UTF-8 cannot carry half a surrogate pair");
  }
  if (isStream(data) || typeof data === "string" || data instanceof Blob) return;
  if (ArrayBuffer.isView(data) || data instanceof ArrayBuffer) return;
  throw new TypeError("A blob is bytes, text, a Blob or a stream of bytes");
}

/** Whether it can be read only once. */
export function isStream(data: unknown): data is AsyncIterable<Uint8Array> {
  return typeof data === "object" && data !== null && Symbol.asyncIterator in data;
}

/** Cuts `data` into parts. Each is valid only until the next is asked for. */
export async function* piecesOf(
  data: BlobData,
  stopped: AbortSignal,
): AsyncGenerator<Uint8Array, void> {
  const reader = streamOf(data).getReader();
  const piece = new Uint8Array(PART_BYTES);
  let filled = 0;
  try {
    for (let next; !(next = await unlessAborted(reader.read(), stopped)).done;) {
      if (!(next.value instanceof Uint8Array)) {
        throw new TypeError("The stream must give Uint8Arrays");
      }
      for (let rest = next.value; rest.length > 0;) {
        const taken = rest.subarray(0, PART_BYTES - filled);
        rest = rest.subarray(taken.length);
        piece.set(taken, filled);
        filled = (filled + taken.length) % PART_BYTES;
        if (filled === 0) yield piece;
      }
    }
    if (filled > 0) yield piece.subarray(0, filled);
  } finally {
    // Not awaited, since a source that is stuck would never answer.
    reader.cancel().catch(() => {});
  }
}

function streamOf(data: BlobData): ReadableStream<Uint8Array> {
  if (data instanceof ReadableStream) return data;
  if (data instanceof Blob) return data.stream();
  if (isStream(data)) return ReadableStream.from(data);
  if (typeof data === "string") return ReadableStream.from([new TextEncoder().encode(data)]);
  const view = ArrayBuffer.isView(data) ? data : new DataView(data);
  return ReadableStream.from([new Uint8Array(view.buffer, view.byteOffset, view.byteLength)]);
}
