import { Operation } from "../../core/bulk/operation.ts";
import { schedule } from "../../core/bulk/scheduler.ts";
import type { MultiResult } from "../../core/bulk/types.ts";
import { backendOf } from "../backends/backend_of.ts";
import { nextTurn } from "../backends/file/waiting.ts";
import { blobKeyOf, BlobKeys } from "../blob/layout.ts";
import type { KvOperation } from "../bulk/options.ts";
import { toPortable } from "../bulk/read/decode_entries.ts";
import { lookUp } from "../bulk/read/get_many.ts";
import { EVERYTHING, Selection } from "../bulk/read/selection.ts";
import { snapshotOf } from "../bulk/read/snapshot.ts";
import { Committer } from "../bulk/write/committer.ts";
import { dryRunTarget } from "../bulk/write/dry_run.ts";
import { EXPIRY_SLACK_MS, toCopy } from "../bulk/write/expiry.ts";
import { WriteJob } from "../bulk/write/write_job.ts";
import type { Backend } from "../database/backend.ts";
import { decodeKey } from "../database/codec/decode_key.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";
import { isIdentical } from "../transfer/mirror/mirror.ts";
import { BackupFile } from "./backup_file.ts";
import type { UndoOptions } from "./options.ts";
import { type RecordedChange, RecordedChanges } from "./recorded_changes.ts";

type Outcome = "undo" | "done" | "conflict";

/** The error of a key that an undo leaves alone. */
export class WrittenSince extends Error {
  constructor() {
    super("The key has been written since, so it was left as it is");
  }
}

/** The work of `undoChanges`. */
export async function undo(
  path: string,
  kv: Deno.Kv,
  options: UndoOptions,
): Promise<MultiResult & { skipped: number; from: Date; to: Date }> {
  const selection = new Selection(options.selector ?? EVERYTHING, options.exclude);
  using file = BackupFile.open(path);
  const changes = new RecordedChanges(file, options);
  return await new Operation<Deno.KvKey>(options).run(async (operation) => {
    const store = backendOf(kv);
    const ids = [file.setting("source")?.id, await idOf(store, operation)];
    const isOtherDatabase = !ids.includes(undefined) && ids[0] !== ids[1];
    await new Undo(changes, store, operation, { ...options, isOtherDatabase }).run(selection);
    return { ...operation.result(), skipped: operation.skipped, ...changes.period };
  });
}

async function idOf(store: Backend, operation: KvOperation): Promise<string | undefined> {
  await using snapshot = await snapshotOf(store, operation);
  return snapshot.origin?.id;
}

type Settings = UndoOptions & {
  /** Its versionstamps are not the recorded ones, so only the values can be compared. */
  isOtherDatabase: boolean;
};

/** Takes changes back, each under a check that its key is as the change left it. */
class Undo {
  readonly #changes: RecordedChanges;
  readonly #store: Backend;
  readonly #operation: KvOperation;
  readonly #settings: Settings;
  readonly #changeOf = new WeakMap<WriteJob, RecordedChange>();

  constructor(
    changes: RecordedChanges,
    store: Backend,
    operation: KvOperation,
    settings: Settings,
  ) {
    this.#changes = changes;
    this.#store = store;
    this.#operation = operation;
    this.#settings = settings;
  }

  async run(selection: Selection): Promise<void> {
    const [store, operation] = [this.#store, this.#operation];
    const recheck = (jobs: WriteJob[]) =>
      this.#plan(jobs.map((job) => this.#changeOf.get(job)!), true);
    const target = this.#settings.dryRun
      ? dryRunTarget(store, operation, true)
      : new Committer(store, operation, { inserts: true, recheck });
    await schedule(operation, target, async (add) => {
      for (const keys of this.#changes.keys()) {
        const changes: RecordedChange[] = [];
        for (const key of keys) {
          const change = selection.includes(key) && await this.#changes.toUndo(key);
          if (change) changes.push(change);
        }
        await add(await this.#plan(changes), (job) => job);
        await nextTurn();
        operation.stopped.throwIfAborted();
      }
    });
  }

  /** Looks at the keys as they are now, and gives the writes that are needed and allowed. */
  async #plan(changes: RecordedChange[], isRetry = false): Promise<WriteJob[]> {
    const [store, operation] = [this.#store, this.#operation];
    const live = await lookUp(store, operation, changes.map(({ key }) => key));
    const jobs: WriteJob[] = [];
    for (const [at, change] of changes.entries()) {
      let outcome = this.#outcomeOf(change, live[at]);
      if (outcome === "undo" && await this.#isPartOfNewerBlob(change.key)) outcome = "conflict";
      if (!isRetry || outcome !== "undo") {
        this.#settings.onChange?.({ ...change.describe(), outcome });
      }
      if (outcome === "done") operation.skipped++;
      else if (outcome === "conflict") operation.fail(decodeKey(change.key), new WrittenSince());
      const job = outcome === "undo" && await this.#toJob(change);
      if (!job) continue;
      job.replaces = live[at]?.versionstamp;
      job.mustLand = true;
      this.#changeOf.set(job, change);
      jobs.push(job);
    }
    return jobs;
  }

  #outcomeOf({ before, after, stamp, isOutdated }: RecordedChange, live?: StoredEntry): Outcome {
    if (this.#holds(live, before)) return "done";
    if (isOutdated || !this.#holds(live, after)) return "conflict";
    return !live || live.versionstamp === stamp || this.#settings.isOtherDatabase
      ? "undo"
      : "conflict";
  }

  /** Whether the store has what `recorded` has become by now, which is nothing if it has expired. */
  #holds(live: StoredEntry | undefined, recorded: StoredEntry | undefined): boolean {
    if (!recorded) return !live;
    const { expiresAt = Number.MAX_VALUE } = recorded;
    if (!live) return expiresAt <= Date.now() + EXPIRY_SLACK_MS;
    const apart = Math.abs((live.expiresAt ?? Number.MAX_VALUE) - expiresAt);
    return isIdentical(live, recorded) &&
      (!this.#store.traits.showsExpiry || apart <= EXPIRY_SLACK_MS);
  }

  async #toJob({ key, before }: RecordedChange): Promise<WriteJob | undefined> {
    if (!before || before.expiresAt! <= Date.now()) return new WriteJob(key);
    const [entry] = await toPortable(this.#changes.before, this.#operation, [before]);
    return entry && toCopy(this.#store, this.#operation, entry, () => undefined);
  }

  /** The parts of a blob stay or go with its head. */
  async #isPartOfNewerBlob(key: ByteText): Promise<boolean> {
    const blob = key.includes("kvkit-blob") && blobKeyOf(decodeKey(key));
    const head = blob && encodeKey(new BlobKeys(blob).head);
    const change = head && head !== key && await this.#changes.toUndo(head);
    if (!change) return false;
    const [live] = await lookUp(this.#store, this.#operation, [change.key]);
    return this.#outcomeOf(change, live) === "conflict";
  }
}
