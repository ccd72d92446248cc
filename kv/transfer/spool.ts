import { Buffer } from "node:buffer";
import type { TempFile } from "../../core/temp_file.ts";
import { meanSize } from "../bulk/read/read_page.ts";
import type { Span } from "../bulk/read/scan_pages.ts";
import { sizeOf } from "../database/codec/lazy_entry.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";

const MEMORY_BYTES = 16 << 20;
/** What an entry takes on the heap beyond its stored size. */
const ENTRY_OVERHEAD = 600;
const NEWLINE = 10;

/** An entry without its value. */
type Row = [
  key: ByteText,
  versionstamp: string,
  encoding: number,
  size: number,
  expiresAt?: number,
];

/** Reads `spans` to their end, and gives them again. The first wait in memory, the rest in `file`. */
export async function spool(
  spans: AsyncIterable<Span>,
  file: TempFile,
): Promise<AsyncIterable<Span>> {
  const held: (Span & { read?(): Promise<Uint8Array> })[] = [];
  let bytes = 0;
  for await (const span of spans) {
    const { page } = span;
    if (page.length > 0) bytes += page.length * (meanSize(page, sizeOf) + ENTRY_OVERHEAD);
    const packed = bytes > MEMORY_BYTES && pack(page);
    held.push(packed ? { ...span, page: packed.kept, read: await file.put(packed.bytes) } : span);
  }
  return (async function* () {
    for (let span; (span = held.shift());) {
      yield span.read ? { ...span, page: span.page.concat(unpack(await span.read())) } : span;
    }
  })();
}

/** A line of JSON with a row for each entry, and then their values. */
function pack(page: StoredEntry[]): { bytes: Uint8Array; kept: StoredEntry[] } {
  const [rows, values, kept]: [Row[], Uint8Array[], StoredEntry[]] = [[], [], []];
  for (const entry of page) {
    try {
      const { key, versionstamp, encoding, data, expiresAt } = entry;
      rows.push([key, versionstamp, encoding, data.length, expiresAt]);
      values.push(data);
    } catch {
      // Only Deno's own store can encode a CryptoKey.
      kept.push(entry);
    }
  }
  return { bytes: Buffer.concat([Buffer.from(`${JSON.stringify(rows)}\n`), ...values]), kept };
}

function unpack(bytes: Uint8Array): StoredEntry[] {
  let end = bytes.indexOf(NEWLINE) + 1;
  const rows: Row[] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
  return rows.map(([key, versionstamp, encoding, size, expiresAt]) => {
    const data = bytes.subarray(end, end += size);
    return { key, versionstamp, encoding, data, expiresAt: expiresAt ?? undefined };
  });
}
