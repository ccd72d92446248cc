// Deno writes a file's messages itself, from their values, so they can have no trailer. Their spans
// are noted in a small database beside the file, which then neither changes nor is locked more often.
import type { SQLInputValue } from "node:sqlite";
import type { SpanContext } from "../../core/telemetry/otel.ts";
import { Sqlite } from "../backends/file/sqlite.ts";
import { deserialize, serialize } from "../database/codec/value.ts";
import type { Delivery } from "../database/queue.ts";
import { fromTraceparent, toTraceparent } from "./message_context.ts";

/** A listener without telemetry leaves its messages' notes behind. */
const MOST_NOTES = 100_000;
/** A note is written before its commit, which may then wait this long for the file's lock. */
const LONGEST_COMMIT_MS = 31_000;
/** Notes this close to a message's time are as good as each other, and go in their order. */
const SAME_TIME_MS = 50;

const SCHEMA = `PRAGMA busy_timeout = 50; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
  CREATE TABLE IF NOT EXISTS notes (digest TEXT, due_at REAL, message TEXT, traceparent TEXT);
  CREATE INDEX IF NOT EXISTS notes_by_message ON notes (message, digest, due_at)`;

/**
 * Deno tells nobody a new message's id. So a note names a message by its value and due time until
 * its first delivery, and by its id from then on. Any fault here costs a link, and nothing more.
 */
export class TraceFile implements Disposable {
  readonly #path: string;
  #sqlite?: Sqlite;
  #isClosed = false;

  constructor(kvPath: string) {
    this.#path = `${kvPath}-traces`;
    // Asking for the permission would stop the app at a prompt.
    this.#isClosed = (["read", "write"] as const).some((name) =>
      Deno.permissions.querySync({ name, path: this.#path }).state !== "granted"
    );
  }

  /** Notes a message that is about to be committed. What it gives takes the note back. */
  add(payload: Uint8Array, delay: number, context: SpanContext): () => void {
    const row = attempt(() => {
      const note = [digestOf(payload), Date.now() + delay, toTraceparent(context)];
      return this.#get("INSERT INTO notes VALUES (?, ?, NULL, ?) RETURNING rowid", ...note)?.rowid;
    }) as number | undefined;
    if (row === undefined) return () => {};
    attempt(() => this.#get("DELETE FROM notes WHERE rowid <= ?", row - MOST_NOTES));
    return () => attempt(() => this.#get("DELETE FROM notes WHERE rowid = ?", row));
  }

  find({ id = "", dueAt = 0, payload }: Delivery): SpanContext | undefined {
    return attempt(() => {
      // Only a process that enqueues makes the database.
      if (!this.#sqlite && !this.#isClosed) Deno.statSync(this.#path);
      const note = this.#get("SELECT traceparent FROM notes WHERE message = ?", id) ?? this.#get(
        `UPDATE notes SET message = ? WHERE rowid = (SELECT rowid FROM notes
          WHERE message IS NULL AND digest = ? AND due_at BETWEEN ? AND ?
          ORDER BY max(? - due_at, ${SAME_TIME_MS}), rowid LIMIT 1) RETURNING traceparent`,
        id,
        digestOf(payload),
        dueAt - LONGEST_COMMIT_MS,
        dueAt + 1,
        dueAt,
      );
      return note && fromTraceparent(note.traceparent as string);
    });
  }

  remove({ id = "" }: Delivery): void {
    if (this.#sqlite) attempt(() => this.#get("DELETE FROM notes WHERE message = ?", id));
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    this.#sqlite?.close();
  }

  #get(query: string, ...values: SQLInputValue[]): Record<string, unknown> | undefined {
    if (this.#isClosed) return;
    if (!this.#sqlite?.isOpen) {
      const sqlite = this.#sqlite = new Sqlite(this.#path);
      sqlite.setUp(() => sqlite.exec(SCHEMA));
    }
    return this.#sqlite.all(query, ...values)[0];
  }
}

/** Deno and kvkit may spell one value in different bytes, so it is spelled anew. */
function digestOf(payload: Uint8Array): string {
  const { crc32 } = globalThis.process.getBuiltinModule("node:zlib");
  return `${crc32(serialize(deserialize(payload)))}`;
}

function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
