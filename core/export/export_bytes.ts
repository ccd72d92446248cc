import { isSource } from "../arguments.ts";

/** An export, plain or gzipped: text, bytes, a Blob or a stream, such as `file.readable`. */
export type Backup = string | Uint8Array | Blob | AsyncIterable<Uint8Array | string>;

/** Small enough to parse at once, even if gzip expands it a thousand times. */
const PIECE_BYTES = 32 * 1024;
const GZIP_MAGIC = 0x1f;

export function isExportSource(value: unknown): value is Backup {
  return typeof value === "string" || value instanceof Uint8Array || value instanceof Blob ||
    isSource(value);
}

export function checkExportSource(value: unknown): void {
  if (isExportSource(value)) return;
  throw new TypeError("An export is text, bytes, a Blob or a stream, such as file.readable");
}

/** The bytes of an export's text, in small pieces. */
export async function* exportBytes(backup: Backup): AsyncGenerator<Uint8Array> {
  const pieces = inPieces(backup);
  try {
    const first = await pieces.next();
    if (first.done) return;
    const all = startingWith([first.value], pieces);
    yield* first.value[0] === GZIP_MAGIC ? inPieces(gunzip(all)) : all;
  } finally {
    await pieces.return();
  }
}

async function* inPieces(backup: Backup): AsyncGenerator<Uint8Array, void> {
  const isWhole = typeof backup === "string" || backup instanceof Uint8Array;
  const utf8 = new TextEncoder();
  for await (
    const chunk of isWhole ? [backup] : backup instanceof Blob ? backup.stream() : backup
  ) {
    const bytes = typeof chunk === "string" ? utf8.encode(chunk) : chunk;
    if (!(bytes instanceof Uint8Array)) throw new TypeError("An export's chunks are bytes or text");
    for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
      yield bytes.subarray(start, start + PIECE_BYTES);
    }
  }
}

async function* gunzip(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let sourceFailed = false;
  async function* copies() {
    try {
      // The source may refill its buffer while a piece waits its turn.
      for await (const piece of pieces) yield new Uint8Array(piece);
    } catch (error) {
      sourceFailed = true;
      throw error;
    }
  }
  try {
    yield* ReadableStream.from(copies()).pipeThrough(new DecompressionStream("gzip"));
  } catch (cause) {
    if (sourceFailed) throw cause;
    throw new SyntaxError(
      "The export is incomplete: its gzip data is cut short, damaged, or has more after its end",
      { cause },
    );
  }
}

/** Puts `first`, which the caller has taken from `rest` to look at, back in front of it. */
export async function* startingWith<Item>(
  first: Item[],
  rest: AsyncIterable<Item>,
): AsyncGenerator<Item, void> {
  yield* first;
  yield* rest;
}
