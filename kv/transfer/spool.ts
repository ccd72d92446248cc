import { Buffer } from "node:buffer";
import { meanSize } from "../bulk/read/read_page.ts";
import type { Span } from "../bulk/read/scan_pages.ts";
import { sizeOf } from "../database/codec/lazy_entry.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";

const MEMORY_BYTES = 16 << 20;
/** What an entry takes on the heap beyond its stored size. */
const ENTRY_OVERHEAD = 600;

/** An entry without its value, and where that value's bytes end. */
type Row = [key: ByteText, versionstamp: string, encoding: number, end: number, expiresAt?: number];

/** A span whose `page` has only the entries that stay in memory. The others are in the file. */
interface HeldSpan extends Span {
  /** The bytes of their values, and of the rows that follow those as JSON. */
  sizes?: [values: number, rows: number];
}

/** Holds entries until they can be applied: the first in memory, the rest in a temporary file. */
export class Spool implements AsyncDisposable {
  readonly #held: HeldSpan[] = [];
  #file?: Deno.FsFile;
  #path?: string;

  async fill(spans: AsyncIterable<Span>): Promise<void> {
    let bytes = 0;
    for await (const span of spans) {
      const { page } = span;
      if (page.length > 0) bytes += page.length * (meanSize(page, sizeOf) + ENTRY_OVERHEAD);
      this.#held.push(bytes <= MEMORY_BYTES ? span : await this.#write(span));
    }
  }

  async *spans(): AsyncGenerator<Span> {
    await this.#file?.seek(0, Deno.SeekMode.Start);
    for (let span; (span = this.#held.shift());) {
      if (span.sizes) span.page = span.page.concat(await this.#read(...span.sizes));
      yield span;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#file?.close();
    await this.#removeName();
  }

  async #write({ page, ...place }: Span): Promise<HeldSpan> {
    const kept: StoredEntry[] = [];
    const rows: Row[] = [];
    const values: Uint8Array[] = [];
    let end = 0;
    for (const entry of page) {
      try {
        const { key, versionstamp, encoding, data, expiresAt } = entry;
        values.push(data);
        rows.push([key, versionstamp, encoding, end += data.length, expiresAt]);
      } catch {
        // Only Deno's own store can encode a CryptoKey.
        kept.push(entry);
      }
    }
    const json = Buffer.from(JSON.stringify(rows));
    const bytes = Buffer.concat([...values, json]);
    const file = this.#file ?? await this.#open();
    for (let at = 0; at < bytes.length;) at += await file.write(bytes.subarray(at));
    return { ...place, page: kept, sizes: [end, json.length] };
  }

  async #read(valueBytes: number, rowBytes: number): Promise<StoredEntry[]> {
    const bytes = Buffer.allocUnsafe(valueBytes + rowBytes);
    for (let at = 0; at < bytes.length;) {
      const count = await this.#file!.read(bytes.subarray(at));
      if (count === null) throw new Error("The pull's temporary file was cut short");
      at += count;
    }
    const rows: Row[] = JSON.parse(bytes.toString("utf8", valueBytes));
    return rows.map(([key, versionstamp, encoding, end, expiresAt], index) => {
      const data = bytes.subarray(index === 0 ? 0 : rows[index - 1][3], end);
      return { key, versionstamp, encoding, data, expiresAt: expiresAt ?? undefined };
    });
  }

  async #open(): Promise<Deno.FsFile> {
    this.#path = await Deno.makeTempFile({ prefix: "kvkit-pull-" });
    this.#file = await Deno.open(this.#path, { read: true, write: true });
    // Where an open file can lose its name, not even a killed process leaves the data behind.
    if (Deno.build.os !== "windows") await this.#removeName();
    return this.#file;
  }

  async #removeName(): Promise<void> {
    if (this.#path) await Deno.remove(this.#path);
    this.#path = undefined;
  }
}
