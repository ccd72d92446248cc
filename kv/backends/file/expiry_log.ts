import { COMMIT_VERSIONSTAMP, encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { listReader } from "../foreign/list_reader.ts";
import { type ListedEntry, liveSnapshot, type StoreReader } from "../../database/reader.ts";

/** Deno has removed an expired entry well before this. */
const SWEPT_AFTER_MS = 10 * 60_000;

export interface ExpiringWrite {
  key: Deno.KvKey;
  expireIn?: number;
}

/** When the entries of a store in memory expire. It has one handle, so that sees every write. */
export class ExpiryLog {
  readonly #expiries = new Map<ByteText, { versionstamp: string; expiresAt: number }>();
  readonly #recording = new Set<Promise<unknown>>();
  #pruneAt = 1000;

  /** Notes the expiry of `writes` once their commit has succeeded. */
  record(
    writes: ExpiringWrite[],
    outcome: Promise<Deno.KvCommitResult | Deno.KvCommitError>,
  ): void {
    if (writes.every(({ expireIn }) => !isSet(expireIn)) && this.#expiries.size === 0) return;
    const sentAt = Date.now();
    const recording = outcome.then((result) => {
      if (result.ok) writes.forEach((write) => this.#note(write, result.versionstamp, sentAt));
    }, () => {}).finally(() => this.#recording.delete(recording));
    this.#recording.add(recording);
  }

  /** Reads `kv` through its public methods, and adds expiry. */
  reader(kv: Deno.Kv): StoreReader {
    const listing = listReader(kv);
    const reader: StoreReader = {
      capabilities: { ...listing.capabilities, showsExpiry: true, commitsOnce: true },
      read: async (ranges) => {
        const pages = await listing.read(ranges) as ListedEntry[][];
        await Promise.all(this.#recording);
        if (this.#expiries.size > 0) pages.flat().forEach((entry) => this.#addExpiry(entry));
        return pages;
      },
      snapshot: () => liveSnapshot(reader),
    };
    return reader;
  }

  #addExpiry(entry: ListedEntry): void {
    const known = this.#expiries.get(entry.key);
    if (known?.versionstamp !== entry.versionstamp) return;
    entry.expiresAt = known.expiresAt;
    Object.assign(entry.decoded, { expiresAt: known.expiresAt });
  }

  #note({ key, expireIn }: ExpiringWrite, versionstamp: string, sentAt: number): void {
    const isStamped = key.at(-1) === COMMIT_VERSIONSTAMP;
    const id = encodeKey(isStamped ? key.with(-1, versionstamp) : key);
    if (!isSet(expireIn)) return void this.#expiries.delete(id);
    this.#expiries.set(id, { versionstamp, expiresAt: sentAt + expireIn });
    if (this.#expiries.size < this.#pruneAt) return;
    for (const [id, { expiresAt }] of this.#expiries) {
      if (expiresAt < sentAt - SWEPT_AFTER_MS) this.#expiries.delete(id);
    }
    this.#pruneAt = 2 * this.#expiries.size + 1000;
  }
}

function isSet(expireIn: unknown): expireIn is number {
  return typeof expireIn === "number";
}
