import { Buffer } from "node:buffer";
import { isObject } from "../../../core/arguments.ts";
import { schedule } from "../../../core/bulk/scheduler.ts";
import type { MultiResult } from "../../../core/bulk/types.ts";
import { encodeValue } from "../../database/codec/value.ts";
import type { ComparedStore, Pair, Pairs } from "../compare/pairs.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { readerOf } from "../../backends/reader_of.ts";
import { Committer, type LatestCommit } from "../../bulk/write/committer.ts";
import { dryRunTarget } from "../../bulk/write/dry_run.ts";
import {
  EXPIRY_SLACK_MS,
  expiryFunction,
  type IncomingEntry,
  toCopy,
} from "../../bulk/write/expiry.ts";
import { isFenceKey } from "../../bulk/write/fences.ts";
import type { RestoreOptions } from "../restore.ts";
import { sweep } from "../../bulk/write/sweep.ts";
import { toDelete, type WriteJob } from "../../bulk/write/write_job.ts";
import { KeyList } from "./key_list.ts";

export interface MirrorSettings extends Pick<RestoreOptions, "expireIn" | "dryRun" | "onDelete"> {
  /** An earlier pass set each entry's expiry, and the source reveals none that could change it. */
  keepsExpiry?: boolean;
}

/** Makes `kv` equal to a source: first `write`, and then, if the source was whole, `deleteRest`. */
export class Mirror implements ComparedStore {
  readonly kv: Deno.Kv;
  readonly operation: KvOperation;
  readonly mayBeUnreadable = true;
  /** The entries that the source has. */
  sourceEntries = 0;
  latestCommit?: LatestCommit;
  readonly #settings: MirrorSettings;
  readonly #expiryOf: ReturnType<typeof expiryFunction>;
  readonly #showsExpiry: boolean;
  readonly #rest = new KeyList();
  #deleted = 0;

  constructor(kv: Deno.Kv, operation: KvOperation, settings: MirrorSettings) {
    this.kv = kv;
    this.operation = operation;
    this.#settings = settings;
    this.#expiryOf = expiryFunction(settings.expireIn);
    this.#showsExpiry = readerOf(kv).capabilities.showsExpiry;
  }

  /** Writes the entries that differ, and notes those that the source lacks. */
  async write(pairs: Pairs): Promise<void> {
    const { kv, operation } = this;
    const committer = new Committer(kv, operation, "set");
    const target = this.#settings.dryRun ? dryRunTarget(kv, operation, true) : committer;
    await schedule(operation, target, async (add) => {
      for await (const page of pairs) {
        const rest: Deno.KvKey[] = [];
        await add(page, (pair) => this.#toWrite(pair, rest));
        this.#rest.add(rest);
        operation.reportProgress();
      }
    });
    this.latestCommit = committer.latest;
  }

  /**
   * Deletes what the source lacks, unless a key has failed: the source may have that one. `swept`
   * is also cleared of expired entries.
   */
  async deleteRest(swept?: Selection): Promise<void> {
    const { kv, operation } = this;
    const { dryRun, onDelete } = this.#settings;
    if (operation.errors.length > 0) return;
    const written = operation.applied;
    const committer = new Committer(kv, operation, "delete");
    await schedule(operation, committer, (add) =>
      add(this.#rest, (key) => {
        const job = toDelete(operation, key);
        onDelete?.(key.slice());
        if (!dryRun) return job;
        operation.applied++;
      }));
    this.#deleted = operation.applied - written;
    this.latestCommit = committer.latest ?? this.latestCommit;
    if (swept && !dryRun) await sweep(kv, operation, swept);
  }

  result(): MultiResult & { skipped: number; deleted: number } {
    const { applied, skipped } = this.operation;
    const deleted = this.#deleted;
    return { ...this.operation.result(), count: applied - deleted, skipped, deleted };
  }

  #toWrite([wanted, existing]: Pair, rest: Deno.KvKey[]): WriteJob | undefined {
    const { operation } = this;
    const job = wanted && toCopy(operation, wanted, this.#expiryOf);
    if (!job) {
      // A fence of an earlier pass may still hold back a late commit. It expires by itself.
      if (existing && !isFenceKey(existing.key)) rest.push(existing.key);
      return;
    }
    this.sourceEntries++;
    if (!existing) return job;
    if (this.#hasExpiryOf(job, existing) && isIdentical(job.value, existing.value)) {
      return void operation.skipped++;
    }
    job.mustLand = true;
    return job;
  }

  /**
   * If the destination hides expiry, an equal value may still have the wrong expiry, so it is
   * written again.
   */
  #hasExpiryOf({ expireIn, expiresAt }: WriteJob, existing: IncomingEntry): boolean {
    if (this.#settings.keepsExpiry) return true;
    if (!this.#showsExpiry) return false;
    const wanted = expireIn === undefined ? expiresAt : Date.now() + expireIn;
    if (wanted === undefined || existing.expiresAt === undefined) {
      return wanted === existing.expiresAt;
    }
    return Math.abs(wanted - existing.expiresAt) <= EXPIRY_SLACK_MS;
  }
}

/** Stricter than a diff, since an app can see the order of fields and of a Map's members. */
function isIdentical(a: unknown, b: unknown): boolean {
  if (!isObject(a) || !isObject(b)) return Object.is(a, b);
  try {
    const [mine, theirs] = [encodeValue(a), encodeValue(b)];
    return mine.encoding === theirs.encoding && Buffer.compare(mine.data, theirs.data) === 0;
  } catch {
    // Only Deno's own store can encode a CryptoKey.
    return false;
  }
}
