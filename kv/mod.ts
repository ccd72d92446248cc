/**
 * Bulk work, backups and blobs on Deno KV, and `Deno.Kv` itself on Valkey and Upstash.
 * Importing this module opens nothing and needs no permission.
 *
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { count, multiSet } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * await multiSet(Array.from({ length: 5000 }, (_, id) => ({ key: ["user", id], value: id })), { kv });
 * assert.equal(await count({ prefix: ["user"] }, { kv }), 5000);
 * ```
 *
 * @module
 */
export type { Backup } from "../core/export/export_bytes.ts";
export { jsonRecords } from "../core/export/json_records.ts";
export type { ExportStreamOptions } from "../core/export/export_stream.ts";
export { BulkError, type BulkTally } from "../core/bulk/bulk_error.ts";
export type {
  BulkOptions,
  Difference,
  EntryInput,
  MultiCounts,
  MultiFailure,
  MultiResult,
  MultiSuccess,
  Progress,
  Source,
} from "../core/bulk/types.ts";
export type { PrefixCount, PrefixOptions } from "../core/prefix_counter.ts";
export type { SetEntryOptions, SetEntryResult } from "../core/set_entry.ts";
export type { RedisBulk } from "../redis/types.ts";
export type { BlobData } from "./blob/pieces.ts";
export type { BackupOptions } from "./transfer/restorer.ts";
export { copy } from "./transfer/copy.ts";
export type { KvCopyOptions } from "./transfer/copy_store.ts";
export { count, countAll } from "./bulk/count.ts";
export { countPrefixes } from "./inspect/count_prefixes.ts";
export { deleteBlob } from "./blob/delete_blob.ts";
export { deleteEntry, getEntry, type KeyContents, setEntry } from "./inspect/entry.ts";
export { diff, type KvDiffOptions } from "./transfer/diff.ts";
export { dropDatabase, listDatabases } from "./inspect/databases.ts";
export { KvStoreError, type KvStoreErrorCode } from "./database/kv_store_error.ts";
export type { OpenKvOptions } from "./database/settings.ts";
export type {
  BlobEntry,
  BrokenBlobEntry,
  ValueEntry,
  ValueOrBlob,
} from "./inspect/value_or_blob.ts";
export { exportEntries, type ExportOptions } from "./export/export_entries.ts";
export { exportToFile, type ExportToFileOptions } from "./export/export_to_file.ts";
export { getBlob, type StoredBlob } from "./blob/get_blob.ts";
export { importEntries, type ImportOptions } from "./transfer/import_entries.ts";
export { type KvHandler, kvHandler, type KvHandlerOptions } from "./serve/kv_handler.ts";
export type { DatabaseInfo } from "./backends/redis/databases.ts";
export type { FollowPass } from "./transfer/mirror/pass_loop.ts";
export { listEntries, type ListEntriesOptions } from "./inspect/list_entries.ts";
export { multiDelete, wipe, wipe as wipeKvStore } from "./bulk/multi_delete.ts";
export { multiGet } from "./bulk/multi_get.ts";
export { multiSet, type MultiSetOptions } from "./bulk/multi_set.ts";
export { openKv } from "./open_kv.ts";
export type { Expiring } from "./bulk/read/decode_entries.ts";
export type { ExcludeOptions } from "./bulk/read/selection.ts";
export type { TransformOptions } from "./bulk/read/transform.ts";
export type { KvSelector, KvSelectors } from "./bulk/read/selector.ts";
export type { PullOptions, PullProgress, PullResult } from "./transfer/pull.ts";
export { replaceLocalDataWithRemote } from "./transfer/replace_local_data_with_remote.ts";
export { scan } from "./bulk/scan.ts";
export { setBlob, type SetBlobOptions } from "./blob/set_blob.ts";
export type { KvOptions } from "./bulk/options.ts";
export type { Replacement, UpdateFunction } from "./bulk/update/entry_update.ts";
export { updateEach, type UpdateOptions } from "./bulk/update_each.ts";
export type { Expiry } from "./bulk/write/expiry.ts";
export type { RestoreOptions } from "./transfer/restore.ts";
export {
  countMessages,
  deleteMessages,
  listMessages,
  type ListMessagesOptions,
  type QueueMessage,
  retryMessages,
} from "./queue/messages.ts";
export { processQueue, type ProcessQueueOptions } from "./queue/process_queue.ts";
export type { MessageCounts, MessageSelector, MessageState } from "./database/queue.ts";
export type { ProcessResult, QueueHandler } from "./database/queue_worker.ts";
export type { QueueOptions } from "./queue/arguments.ts";
export { stopListening, type StopListeningOptions } from "./queue/stop_listening.ts";
export { backup } from "./backup/backup.ts";
export { type KeyVersion, listVersions } from "./backup/list_versions.ts";
export { type BackupKv, openBackup } from "./backup/open_backup.ts";
export { undoChanges } from "./backup/undo_changes.ts";
export type { KeyChange, RecordOptions, UndoOptions } from "./backup/options.ts";
