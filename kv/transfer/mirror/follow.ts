import type { MultiResult } from "../../../core/bulk/types.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { getMany, lookUp } from "../../bulk/read/get_many.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { LatestCommit } from "../../bulk/write/committer.ts";
import type { Backend } from "../../database/backend.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import type { Changes } from "../../database/reader.ts";
import { pairKeys } from "../compare/pairs.ts";
import type { RestoreOptions } from "../restore.ts";
import { Mirror, SuspectSource } from "./mirror.ts";
import type { MessageMirror } from "./mirror_messages.ts";
import { type PassConsumer, PassLoop, type PassOutcome, type PassSettings } from "./pass_loop.ts";
import { SourceGuard } from "./source_guard.ts";

export interface FollowSettings extends PassSettings, RestoreOptions {
  allowEmpty?: boolean;
  /** Set if the queue is carried too. */
  messages?: MessageMirror;
}

/** Mirrors `from` into `to`, pass after pass, until `follow` aborts, and then once more. */
export class Follower implements PassConsumer {
  readonly kind = "follow";
  readonly #to: Backend;
  readonly #selection: Selection;
  readonly #settings: FollowSettings;
  readonly #loop: PassLoop;
  readonly #guard: SourceGuard;
  #hasMirrored = false;
  #latestCommit?: LatestCommit;
  /** The destination's number as the latest whole pass began. */
  #possibleRollbacks?: number;

  constructor(from: Backend, to: Backend, selection: Selection, settings: FollowSettings) {
    const { expireIn, onDelete, messages } = settings;
    const loop = new PassLoop(from, { selection, queue: messages?.from }, this, settings);
    this.#loop = loop;
    this.#to = to;
    this.#selection = selection;
    this.#guard = new SourceGuard(from, to, selection, messages?.to);
    this.#settings = {
      ...settings,
      expireIn: typeof expireIn === "function" ? loop.watched(expireIn) : expireIn,
      onDelete: onDelete && loop.watched(onDelete),
    };
  }

  run(): Promise<MultiResult> {
    return this.#loop.run();
  }

  endsOn(fault: unknown): boolean {
    return fault instanceof SuspectSource ||
      (fault instanceof KvStoreError && fault.code === "DATABASE_GONE");
  }

  async take(changes: Changes, operation: KvOperation, isLast: boolean): Promise<PassOutcome> {
    const { source, changed, takenAt = Date.now() } = changes;
    const [destination, { allowEmpty }] = [this.#to, this.#settings];
    const keepsExpiry = this.#hasMirrored && !source.traits.showsExpiry;
    const mirror = new Mirror(destination, operation, { ...this.#settings, keepsExpiry });
    if (changed) {
      const keys = this.#checkingDestination(changed, operation, isLast);
      await mirror.write(pairKeys(keys, source, destination, operation));
      await source.verify();
      await mirror.deleteRest();
    } else {
      this.#possibleRollbacks = destination.possibleRollbacks?.();
      if (!allowEmpty) await this.#guard.check(source, operation);
      await mirror.copyAll(source, this.#selection, allowEmpty);
    }
    await this.#guard.remember(source, operation, !changed);
    const result = mirror.result();
    // Handlers at the destination would run without the entries that failed.
    const messages = changes.messages && result.ok
      ? { messages: await this.#settings.messages!.carry(changes.messages, operation) }
      : {};
    if (destination.possibleRollbacks?.() !== this.#possibleRollbacks) {
      throw new Error("The destination may have restarted, and lost what was written to it");
    }
    this.#hasMirrored = true;
    this.#latestCommit = mirror.writer.latest ?? (changed && this.#latestCommit);
    return { result, at: new Date(takenAt), ...messages };
  }

  /**
   * A destination that restarts between two passes may lose its newest commits, and no request
   * fails. So before more is written on top of them, and at the end, the latest is looked for.
   */
  async *#checkingDestination(
    changed: AsyncIterable<string[]>,
    operation: KvOperation,
    isLast: boolean,
  ): AsyncGenerator<string[]> {
    let unchecked = this.#latestCommit;
    const check = async () => {
      if (!unchecked) return;
      const { key, versionstamp, isDelete } = unchecked;
      unchecked = undefined;
      const [entry] = await lookUp(this.#to, operation, [key]);
      if (entry ? entry.versionstamp >= versionstamp : isDelete) return;
      throw new Error("The destination has lost what was written to it");
    };
    // Entries that expire leave nothing to look for, but any read finds a rollback or an outage.
    if (isLast) await (unchecked ? check() : getMany(this.#to, operation, [["kvkit-probe"]]));
    for await (const keys of changed) {
      await check();
      yield keys;
    }
  }
}
