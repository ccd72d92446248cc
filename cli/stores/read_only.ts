// Backups and exports, where a command reads a store.
import { kindOfFile } from "../../kv/backends/file/file_state.ts";
import { type BackupKv, openBackup } from "../../kv/mod.ts";
import { NotABackup } from "../../kv/backup/backup_file.ts";
import { openExportStore } from "../../kv/backup/export_store.ts";
import { openExport } from "../open_export.ts";
import { sayPoint } from "../output/history.ts";
import { messageOf, unwrapBulkError } from "../output/report.ts";
import { UsageError } from "../usage_error.ts";
import type { Address } from "./address.ts";
import type { OpenOptions } from "./store.ts";

/** JSON after any byte order mark, or gzip. */
// deno-lint-ignore no-control-regex
const EXPORT_START = /^(\x1f\x8b|(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*[[{])/;

/** The file at `address` as a read-only store, if it is a backup or an export. */
export async function openReadOnly(
  { kind, location, name }: Address,
  { at, limits }: OpenOptions,
): Promise<Deno.Kv | undefined> {
  const guess = kind === "file" ? await guessKind(location) : undefined;
  const point = guess === "backup" && await openPoint(location, at).catch((error) => {
    if (!(error instanceof NotABackup)) throw error;
  });
  if (point) return point;
  if (at) throw notABackup({ name });
  if (guess !== "export") return undefined;
  return await openExportStore(await openExport(location), limits).catch((error) => {
    throw new Error(`${name} cannot be read as an export: ${messageOf(unwrapBulkError(error))}`);
  });
}

export function notABackup({ name }: Pick<Address, "name">): UsageError {
  return new UsageError(`--at is for a backup, and ${name} is not one`);
}

/** Opens a backup, and tells the user which point that took. */
export async function openPoint(path: string, at?: Date): Promise<BackupKv> {
  const point = await openBackup(path, { at });
  sayPoint(path, point, at);
  return point;
}

/** "backup" is any SQLite database that is not Deno KV. */
export async function guessKind(path: string): Promise<"backup" | "export" | undefined> {
  try {
    // Reading the start of a pipe would consume it.
    if (!Deno.statSync(path).isFile) return undefined;
    return kindOfFile(path) === "other" ? "backup" : undefined;
  } catch (error) {
    if (!/not a database/.test(String(error))) return undefined;
  }
  using file = await Deno.open(path);
  const start = new Uint8Array(256);
  await file.read(start);
  return EXPORT_START.test(String.fromCharCode(...start)) ? "export" : undefined;
}
