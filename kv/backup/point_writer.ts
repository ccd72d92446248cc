import { EXPIRY_SLACK_MS } from "../bulk/write/expiry.ts";
import { fromByteText } from "../database/codec/byte_text.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";
import type { StoredMessage } from "../database/queue.ts";
import { haveSameBytes } from "../transfer/compare/pairs.ts";
import type { BackupFile, Point } from "./backup_file.ts";
import { messageKey, toMessage, toMessageEntry } from "./message_entry.ts";
import { liveEntry, type Version, versionOf } from "./versions.ts";

const INSERT = `INSERT INTO versions (id, key, replaces, encoding, versionstamp, expires_at, value)
  VALUES (?, ?, ?, ?, ?, ?, ?)`;

/** Adds the versions of one point, and then the point, in its caller's transaction. */
export class PointWriter {
  readonly counts = { added: 0, changed: 0, deleted: 0, messages: 0 };
  /** How many entries never expire. */
  lasting: number;
  /** The oldest versionstamp among the entries that the point before did not have. */
  oldestNewStamp?: string;
  readonly #file: BackupFile;
  readonly #previous?: Point;
  readonly #rewrittenAt: number | null;
  #lastVersion: number;

  /** `rewrittenAt` is the time to note for an entry that has only a new versionstamp. */
  constructor(file: BackupFile, previous?: Point, rewrittenAt: number | null = null) {
    this.#file = file;
    this.#previous = previous;
    this.#rewrittenAt = rewrittenAt;
    this.#lastVersion = previous?.lastVersion ?? 0;
    this.lasting = previous?.lasting ?? 0;
  }

  /** Notes the present state of a key. Its expiry is no change. */
  putEntry(key: ByteText, entry: StoredEntry | undefined): void {
    const latest = versionOf(this.#file, key);
    const old = liveEntry(latest, entry ? this.#previous?.until ?? 0 : Date.now());
    if (!entry && !old) return;
    const isEqual = entry && old && isSameEntry(entry, old);
    const isWritten = entry?.versionstamp !== (latest?.rewrittenAs ?? latest?.entry?.versionstamp);
    if (isEqual && !isWritten) return;
    if (entry && isWritten && entry.versionstamp < (this.oldestNewStamp ?? "~")) {
      this.oldestNewStamp = entry.versionstamp;
    }
    if (isEqual) {
      const update = `UPDATE versions SET rewritten_as = ?, rewritten_at = ifnull(?, rewritten_at)
        WHERE id = ?`;
      return void this.#file.run(update, entry.versionstamp, this.#rewrittenAt, latest!.id);
    }
    this.counts[!entry ? "deleted" : old ? "changed" : "added"]++;
    this.lasting += Number(isLasting(entry)) - Number(isLasting(old));
    this.#insert(key, entry, latest);
  }

  putMessage(id: string, message: StoredMessage | undefined): void {
    const key = messageKey(id);
    const latest = versionOf(this.#file, key);
    const old = latest?.entry;
    if (message && old ? isSameMessage(message, old) : !message && !old) return;
    this.counts.messages++;
    this.#insert(key, message && toMessageEntry(message), latest);
  }

  /** With `continues`, a pass that found no change only extends the point before. */
  finish(
    time: number,
    { continues = false, warning }: { continues?: boolean; warning?: string } = {},
  ): Point {
    const [previous, lastVersion] = [this.#previous, this.#lastVersion];
    // Points stay in order when the clock is set back.
    const at = Math.max(time, (previous?.until ?? 0) + 1);
    if (continues && !warning && lastVersion === previous?.lastVersion) {
      this.#file.run("UPDATE points SET until = ? WHERE at = ?", at, previous.at);
      return { ...previous, until: at };
    }
    const { lasting, counts: { added, changed, deleted, messages } } = this;
    const row = [at, at, lastVersion, lasting, added, changed, deleted, messages, warning ?? null];
    this.#file.run("INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", ...row);
    return { at, until: at, lastVersion, lasting };
  }

  #insert(key: ByteText, entry: StoredEntry | undefined, replaces?: Version): void {
    this.#file.run(
      INSERT,
      ++this.#lastVersion,
      fromByteText(key),
      replaces?.id ?? null,
      entry?.encoding ?? null,
      entry?.versionstamp || null,
      entry?.expiresAt === undefined
        ? null
        : Math.min(Math.ceil(entry.expiresAt), Number.MAX_SAFE_INTEGER),
      entry?.data ?? null,
    );
  }
}

function isLasting(entry?: StoredEntry): boolean {
  return entry !== undefined && entry.expiresAt === undefined;
}

/** A server's times are moved to this machine's clock, and not by the same amount at each read. */
function isSameEntry(a: StoredEntry, b: StoredEntry): boolean {
  const slack = a.versionstamp === b.versionstamp ? EXPIRY_SLACK_MS : 0;
  // An entry from Deno's own API becomes bytes only when they are asked for.
  return haveSameBytes({ encoding: a.encoding, data: a.data }, b) &&
    (a.expiresAt === b.expiresAt || Math.abs(a.expiresAt! - b.expiresAt!) <= slack);
}

function isSameMessage(message: StoredMessage, old: StoredEntry): boolean {
  const { dueAt } = toMessage(old, 0);
  return Math.abs(message.dueAt - dueAt) <= EXPIRY_SLACK_MS &&
    haveSameBytes(toMessageEntry({ ...message, dueAt }), old);
}
