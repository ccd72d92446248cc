import { isObject } from "../../../core/arguments.ts";
import { schedule, type Target } from "../../../core/bulk/scheduler.ts";
import type { MultiResult } from "../../../core/bulk/types.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { scanPortable } from "../../bulk/read/scan_pages.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { LatestCommit } from "../../bulk/write/committer.ts";
import { sweep } from "../../bulk/write/delete_keys.ts";
import { EXPIRY_SLACK_MS, expiryFunction, toCopy } from "../../bulk/write/expiry.ts";
import { WriteJob } from "../../bulk/write/write_job.ts";
import type { Backend } from "../../database/backend.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import type { ByteText, StoredEntry, StoredValue } from "../../database/codec/stored.ts";
import { decodeValue, encodeValue } from "../../database/codec/value.ts";
import type { Snapshot } from "../../database/reader.ts";
import { covered, haveSameBytes, type Pair, type Pairs, pairSpans } from "../compare/pairs.ts";
import { type RestoreOptions, targetFor } from "../restore.ts";

export interface MirrorSettings extends Pick<RestoreOptions, "expireIn" | "dryRun" | "onDelete"> {
  /** An earlier pass set each entry's expiry, and the source reveals none that could change it. */
  keepsExpiry?: boolean;
  /** Told each key that it writes, or would write in a dry run. */
  onWrite?(key: Deno.KvKey): void;
}

/** A source that a mirror should not trust. Trying again does not help. */
export class SuspectSource extends Error {}

export function emptySource(): Error {
  return new SuspectSource("Nothing in the source is selected; set allowEmpty if that is intended");
}

/** Makes `store` equal to a source: first `write`, and then, if the source was whole, `deleteRest`. */
export class Mirror {
  readonly writer: Target<WriteJob> & { latest?: LatestCommit };
  readonly #store: Backend;
  readonly #operation: KvOperation;
  readonly #settings: MirrorSettings;
  readonly #expiryOf: ReturnType<typeof expiryFunction>;
  readonly #rest = new KeyList();
  #deleted = 0;
  #hasMetEntry = false;

  constructor(store: Backend, operation: KvOperation, settings: MirrorSettings) {
    this.#store = store;
    this.#operation = operation;
    this.#settings = settings;
    this.writer = targetFor(store, operation, { overwrite: true, dryRun: settings.dryRun });
    this.#expiryOf = expiryFunction(settings.expireIn);
  }

  /** Whether `write` was given no entry of the source, not even one that failed. */
  get foundNothing(): boolean {
    return !this.#hasMetEntry && this.#operation.errors.length === 0;
  }

  /** Both steps, for everything that is selected in a store. */
  async copyAll(source: Snapshot, selection: Selection, allowEmpty = false): Promise<void> {
    const spans = scanPortable(source, this.#operation, selection);
    await this.write(covered(pairSpans(spans, this.#store, this.#operation), source));
    await source.verify();
    if (!allowEmpty && this.foundNothing) throw emptySource();
    await this.deleteRest(selection, source.covers);
  }

  /** Writes the entries that differ, and notes those that the source lacks. */
  async write(pairs: Pairs): Promise<void> {
    const operation = this.#operation;
    await schedule(operation, this.writer, async (add) => {
      for await (const page of pairs) {
        const rest: ByteText[] = [];
        await add(page, (pair) => {
          const job = this.#toWrite(pair, rest);
          if (job) this.#settings.onWrite?.(job.key);
          return job;
        });
        this.#rest.add(rest);
        operation.reportProgress();
      }
    });
  }

  /**
   * Deletes what the source lacks, unless a key has failed: the source may have that one. `swept`
   * is also cleared of expired entries, as far as `covers` allows.
   */
  async deleteRest(swept?: Selection, covers?: (key: ByteText) => boolean): Promise<void> {
    const [store, operation] = [this.#store, this.#operation];
    const { dryRun, onDelete } = this.#settings;
    if (operation.errors.length > 0) return;
    const written = operation.applied;
    await schedule(operation, this.writer, (add) =>
      add(this.#rest, (key) => {
        onDelete?.(decodeKey(key));
        return new WriteJob(key);
      }));
    this.#deleted = operation.applied - written;
    if (swept && !dryRun) await sweep(store, operation, swept, covers);
  }

  result(): MultiResult & { skipped: number; deleted: number } {
    const { applied, skipped } = this.#operation;
    const deleted = this.#deleted;
    return { ...this.#operation.result(), count: applied - deleted, skipped, deleted };
  }

  #toWrite([wanted, existing]: Pair, rest: ByteText[]): WriteJob | undefined {
    const operation = this.#operation;
    const job = wanted && toCopy(this.#store, operation, wanted, this.#expiryOf);
    if (!job) {
      if (existing) rest.push(existing.key);
      return;
    }
    this.#hasMetEntry = true;
    if (!existing) return job;
    if (this.#hasExpiryOf(job, existing) && isIdentical(wanted, existing)) {
      return void operation.skipped++;
    }
    job.mustLand = true;
    return job;
  }

  /**
   * If the destination hides expiry, an equal value may still have the wrong expiry, so it is
   * written again.
   */
  #hasExpiryOf({ expireIn, expiresAt }: WriteJob, existing: StoredEntry): boolean {
    if (this.#settings.keepsExpiry) return true;
    if (!this.#store.traits.showsExpiry) return false;
    const wanted = expireIn === undefined ? expiresAt : Date.now() + expireIn;
    if (wanted === undefined || existing.expiresAt === undefined) {
      return wanted === existing.expiresAt;
    }
    return Math.abs(wanted - existing.expiresAt) <= EXPIRY_SLACK_MS;
  }
}

/** Stricter than a diff, since an app can see the order of fields and of a Map's members. */
export function isIdentical(a: StoredValue, b: StoredValue): boolean {
  if (haveSameBytes(a, b)) return true;
  try {
    // V8 has several spellings for one value, where `encodeValue` mostly has one.
    const [mine, theirs] = [decodeValue(a), decodeValue(b)];
    if (!isObject(mine) || !isObject(theirs)) return Object.is(mine, theirs);
    return haveSameBytes(encodeValue(mine), encodeValue(theirs));
  } catch {
    // Only Deno's own store can decode or encode a CryptoKey.
    return false;
  }
}

/** Holds millions of keys in little more than their encoded size. */
class KeyList {
  readonly #pages: { joined: ByteText; lengths: Uint16Array }[] = [];

  add(ids: ByteText[]): void {
    if (ids.length === 0) return;
    this.#pages.push({ joined: ids.join(""), lengths: Uint16Array.from(ids, (id) => id.length) });
  }

  *[Symbol.iterator](): Generator<ByteText> {
    for (const { joined, lengths } of this.#pages) {
      let end = 0;
      for (const length of lengths) yield joined.slice(end, end += length);
    }
  }
}
