import type { MultiResult } from "../../core/bulk/types.ts";
import { NameSet } from "../../core/name_set.ts";
import { severalAhead } from "../../core/several_ahead.ts";
import { backendOf } from "../backends/backend_of.ts";
import { FileReplaced, lastingFileId } from "../backends/file/file_id.ts";
import { nextTurn } from "../backends/file/waiting.ts";
import type { KvOperation } from "../bulk/options.ts";
import { lookUp } from "../bulk/read/get_many.ts";
import { isReceiptKey } from "../bulk/read/read_page.ts";
import { scanSpans } from "../bulk/read/scan_pages.ts";
import type { Selection } from "../bulk/read/selection.ts";
import { fromByteText } from "../database/codec/byte_text.ts";
import { keyOf } from "../database/codec/lazy_entry.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";
import { queueWorkers } from "../database/handles.ts";
import { checkPortable } from "../database/queue.ts";
import type { Changes, MessageChanges, Snapshot } from "../database/reader.ts";
import { type PassConsumer, PassLoop, type PassOutcome } from "../transfer/mirror/pass_loop.ts";
import type { BackupSettings, Point } from "./backup_file.ts";
import { idOf, MESSAGE_KEYS, messageKey } from "./message_entry.ts";
import type { RecordOptions } from "./options.ts";
import { PointWriter } from "./point_writer.ts";
import { prune } from "./prune.ts";
import { selectionToRecord } from "./recorded_selection.ts";
import { Recording } from "./recording.ts";
import { SourceWatch } from "./source_watch.ts";
import { PointReader } from "./versions.ts";

const DEFAULT_KEEP_MS = 30 * 24 * 3_600_000;
/** While it follows, dropping old history delays a point by no more than this. */
const PRUNING_MS = 300;
const READS_AHEAD = 4;

/** The file is no longer this recorder's to write. */
class FileLost extends Error {}

/** The work of `backup`. */
export async function record(
  kv: Deno.Kv,
  path: string,
  options: RecordOptions,
): Promise<MultiResult & { at: Date; warning?: string }> {
  using recording = new Recording(path);
  const recorder = new Recorder(recording, options);
  const feed = {
    selection: recorder.selection,
    queue: queueWorkers.get(kv)?.queue,
    followerId: lastingFileId(path),
  };
  const follow = options.follow ?? AbortSignal.abort();
  const { skipped: _, ...result } = await new PassLoop(backendOf(kv), feed, recorder, {
    ...options,
    follow,
  }).run();
  const { warning } = recorder;
  return { ...result, at: new Date(recording.file.findPoint()!.until), ...warning && { warning } };
}

/** Adds each state of the source to a backup, as one transaction. */
class Recorder implements PassConsumer {
  readonly kind = "backup";
  readonly selection: Selection;
  /** The latest of this run. */
  warning?: string;
  readonly #storedSelection: BackupSettings["selection"];
  readonly #recording: Recording;
  readonly #keep: number;
  readonly #watch = new SourceWatch();
  #latest?: Point;
  /** The pass before this one was this recorder's, and it succeeded. */
  #continues = false;

  constructor(recording: Recording, options: RecordOptions) {
    const { file } = this.#recording = recording;
    const { selection, stored } = selectionToRecord(file, options);
    [this.selection, this.#storedSelection] = [selection, stored];
    const kept = file.setting("keep");
    this.#keep = options.keep ?? (kept === undefined ? DEFAULT_KEEP_MS : kept ?? Infinity);
    this.#latest = file.findPoint();
  }

  endsOn(fault: unknown): boolean {
    return fault instanceof FileLost || fault instanceof FileReplaced;
  }

  async take(changes: Changes, operation: KvOperation, isLast: boolean): Promise<PassOutcome> {
    const { file, isInPlace } = this.#recording;
    if (!isInPlace) throw new FileLost(`${file.path} was moved or removed during the recording`);
    // A whole pass of a source that tracks its changes comes after a failure.
    const continues = this.#continues && (!!changes.changed || !changes.tracksChanges);
    this.#continues = false;
    // It comes first, since on a full disk it is what makes room.
    await prune(file, this.#keep, isLast ? Infinity : PRUNING_MS);

    const { point, counts, warning } = await file.write(async () => {
      if (file.findPoint()?.until !== this.#latest?.until) {
        throw new FileLost(`Another recorder has written to ${file.path}`);
      }
      const before = file.setting("source");
      const { source, changed, messages, takenAt } = changes;
      const now = { ...source.origin, hasQueue: !!messages, isExact: takenAt !== undefined };
      // In another database every versionstamp is new, which does not mean that a key was written.
      const isOtherDatabase = before !== undefined && before.id !== now.id;
      const writer = new PointWriter(
        file,
        this.#latest,
        isOtherDatabase ? null : takenAt ?? Date.now(),
      );
      await this.#putMessages(messages, writer, operation);
      if (changed) await this.#putChanged(source, changed, writer, operation);
      else await this.#putAll(source, writer, operation);
      await source.verify();
      operation.stopped.throwIfAborted();

      const warning = this.#watch.warning(before, now, this.#latest, writer) ??
        unreadable(operation);
      file.set("selection", this.#storedSelection);
      file.set("keep", this.#keep === Infinity ? null : this.#keep);
      file.set("source", now);
      const point = writer.finish(takenAt ?? Date.now(), { continues, warning });
      return { point, counts: writer.counts, warning };
    });
    this.#watch.noteStored(point, warning);
    this.warning = warning ?? this.warning;
    [this.#latest, this.#continues] = [point, true];
    const { added, changed, deleted, messages } = counts;
    return {
      result: { ...operation.result(), count: added + changed, deleted, skipped: 0 },
      at: new Date(point.until),
      ...changes.messages && { messages },
      ...warning && { warning },
    };
  }

  async #putChanged(
    source: Snapshot,
    changed: AsyncIterable<ByteText[]>,
    writer: PointWriter,
    operation: KvOperation,
  ): Promise<void> {
    const reads = severalAhead(changed, READS_AHEAD, async function* (page) {
      const keys = page.filter((key) => !isReceiptKey(key));
      yield { keys, found: await lookUp(source, operation, keys) };
    });
    for await (const { keys, found } of reads) {
      keys.forEach((key, at) => writer.putEntry(key, found[at]));
      source.release?.(found.filter((entry) => entry !== undefined));
    }
  }

  async #putAll(source: Snapshot, writer: PointWriter, operation: KvOperation): Promise<void> {
    const latest = this.#latest && new PointReader(this.#recording.file, this.#latest);
    for await (const { page, covers } of scanSpans(source, operation, this.selection)) {
      const present = new Set<ByteText>();
      for (const entry of page) {
        present.add(entry.key);
        if (canBeStored(entry, operation)) writer.putEntry(entry.key, entry);
      }
      source.release?.(page);
      for await (const keys of latest?.allKeys(covers.ranges[0]) ?? []) {
        for (const key of keys) if (!present.has(key)) writer.putEntry(key, undefined);
      }
      operation.noteRead(page.length);
      await nextTurn();
    }
  }

  /** A source whose queue is out of reach has no messages. */
  async #putMessages(
    messages: MessageChanges | undefined,
    writer: PointWriter,
    operation: KvOperation,
  ): Promise<void> {
    const seen = messages?.isWhole === false || !this.#latest ? undefined : new NameSet();
    for await (const { present, gone } of messages?.pages ?? []) {
      checkPortable(present);
      for (const message of present) {
        seen?.add(fromByteText(messageKey(message.id)));
        writer.putMessage(message.id, message);
      }
      for (const id of gone) writer.putMessage(id, undefined);
    }
    if (!seen || !this.#latest) return;
    const latest = new PointReader(this.#recording.file, this.#latest);
    for await (const keys of latest.allKeys(MESSAGE_KEYS)) {
      operation.stopped.throwIfAborted();
      for (const key of keys) {
        if (!seen.has(fromByteText(key))) writer.putMessage(idOf(key), undefined);
      }
    }
  }
}

/** A value that came through Deno's own API may be one that only Deno can turn into bytes. */
function canBeStored(entry: StoredEntry, operation: KvOperation): boolean {
  try {
    return entry.data !== undefined;
  } catch (reason) {
    operation.fail(keyOf(entry), reason);
    return false;
  }
}

function unreadable({ errors }: KvOperation): string | undefined {
  if (errors.length === 0) return undefined;
  return `${errors.length} of the entries could not be recorded: ${errors[0].message}`;
}
