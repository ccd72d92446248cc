import { COMMIT_VERSIONSTAMP } from "../../database/codec/built_ins.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText, ReadRange, StoredEntry } from "../../database/codec/stored.ts";
import { MAX_READ_RANGES } from "../../database/limits.ts";
import type { Traits } from "../../database/reader.ts";
import { ForeignBackend } from "../foreign/foreign_backend.ts";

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

  /** Gives `entries`, which were read just now, their `expiresAt`. */
  async addTo(entries: StoredEntry[]): Promise<void> {
    await Promise.all(this.#recording);
    if (this.#expiries.size === 0) return;
    for (const entry of entries) {
      const known = this.#expiries.get(entry.key);
      if (known?.versionstamp === entry.versionstamp) entry.expiresAt = known.expiresAt;
    }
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

/** Deno's own store in memory, whose expiry is known from an {@linkcode ExpiryLog}. */
export class LoggedBackend extends ForeignBackend {
  override readonly traits: Traits = {
    showsExpiry: true,
    isLocal: false,
    keysPerRead: MAX_READ_RANGES,
  };
  override readonly lostReplies = "settled";
  readonly #log: ExpiryLog;

  constructor(kv: Deno.Kv, log: ExpiryLog) {
    super(kv);
    this.#log = log;
  }

  override async readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    const pages = await super.readBulk(ranges);
    await this.#log.addTo(pages.flat());
    return pages;
  }
}

function isSet(expireIn: unknown): expireIn is number {
  return typeof expireIn === "number";
}
