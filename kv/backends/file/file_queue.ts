import { queueWorkers } from "../../database/handles.ts";
import {
  MESSAGE_STATES,
  type MessageCounts,
  type MessageSelector,
  type MessageState,
  type Queue,
  type QueueListener,
  type Receive,
  type StoredMessage,
} from "../../database/queue.ts";
import type { Settings } from "../../database/settings.ts";
import { Workers } from "../../database/workers.ts";
import type { FileAccess } from "./file_access.ts";
import { FileListener, UnreadableMessage } from "./file_listener.ts";
import {
  deleteNotes,
  IN_IDS,
  insertMessage,
  listMessages,
  placeOf,
  requeueFailed,
  trimFailed,
} from "./message_rows.ts";
import { nextTurn } from "./waiting.ts";
import { orEmpty, QueueTables } from "./queue_tables.ts";

/** The queue of a KV file, beside the `Deno.Kv` that has it open. */
export class FileQueue implements Queue {
  readonly #file: FileAccess;
  readonly #settings: Settings;
  readonly #onEntriesWritten: () => void;
  readonly #wakers = new Set<() => void>();

  /** Takes over the `listenQueue` of `kv`. The queue writes `keysIfUndelivered` behind its back. */
  constructor(file: FileAccess, kv: Deno.Kv, settings: Settings, onEntriesWritten = () => {}) {
    this.#file = file;
    this.#settings = settings;
    this.#onEntriesWritten = onEntriesWritten;
    const workers = new Workers(this, settings, file.closed);
    const listenWithDeno = kv.listenQueue.bind(kv);
    queueWorkers.set(kv, workers);
    kv.listenQueue = (handler) =>
      workers.listen(handler, (fault) => {
        // Deno's own listener reads every value, and a schema that is newer than kvkit.
        if (file.openWriter && !(fault instanceof UnreadableMessage)) {
          return settings.onError(fault);
        }
        // It cannot be stopped, so `stopListening` must not say that it was.
        queueWorkers.delete(kv);
        return listenWithDeno(handler).catch(settings.onError);
      });
  }

  /** Says that the handle has made a commit. */
  noteCommit(hasEnqueued: boolean): void {
    if (this.#file.openWriter) this.#file.openWriter.isHandleWriting = true;
    if (hasEnqueued) this.#wake();
  }

  listen(): QueueListener {
    return new FileListener(this.#tables, {
      closed: this.#file.closed,
      wakers: this.#wakers,
      onError: this.#settings.onError,
      onFailure: this.#onEntriesWritten,
    });
  }

  async count(): Promise<MessageCounts> {
    await nextTurn();
    const now = Date.now();
    const places = MESSAGE_STATES.map((state) => ({ state, ...placeOf(state, now) }));
    const counts = places.map(({ state, table, time }) =>
      `(SELECT count(*) FROM ${table === "kvkit_failed" ? orEmpty(this.#tables, table) : table}
        WHERE ${time} BETWEEN ? AND ?) AS ${state}`
    );
    const bounds = places.flatMap(({ from, to }) => [from, to]);
    return { ...this.#tables.all<MessageCounts>(`SELECT ${counts}`, ...bounds)[0] };
  }

  /** On a connection of its own, whose transaction shows the file at one instant. */
  async *list(wanted?: MessageState): AsyncGenerator<StoredMessage[]> {
    using tables = this.#file.connect(QueueTables);
    tables.exec("BEGIN");
    await nextTurn();
    for (const page of listMessages(tables, Date.now(), wanted)) {
      yield page;
      await nextTurn();
    }
  }

  async retry(messages: MessageSelector): Promise<number> {
    const [filter, ...ids] = typeof messages === "string"
      ? ["true"]
      : [IN_IDS, JSON.stringify(messages)];
    const tables = this.#tables;
    const retried = await tables.write(() => {
      trimFailed(tables, { byCount: false });
      const now = Date.now();
      const hasten = `UPDATE queue SET ts = ? WHERE ts > ? AND ${filter}`;
      return (messages === "failed" ? 0 : tables.run(hasten, now, now, ...ids)) +
        (messages === "delayed" ? 0 : requeueFailed(tables, filter, ids));
    });
    this.#wake();
    return retried;
  }

  async delete(messages: MessageSelector): Promise<number> {
    if (messages.length === 0) return 0;
    const tables = this.#tables;
    return await tables.write(() => {
      trimFailed(tables, { byCount: false });
      let deleted = 0;
      if (typeof messages === "string") {
        const { table, time, from, to } = placeOf(messages, Date.now());
        deleted = tables.run(`DELETE FROM ${table} WHERE ${time} BETWEEN ? AND ?`, from, to);
      } else {
        for (const table of ["queue", "queue_running", "kvkit_failed"]) {
          deleted += tables.run(`DELETE FROM ${table} WHERE ${IN_IDS}`, JSON.stringify(messages));
        }
      }
      deleteNotes(tables);
      return deleted;
    });
  }

  receiver({ replaces }: { replaces: boolean }): Receive {
    const tables = this.#tables;
    const times = this.#times();
    return async ({ present, gone }) => {
      const added = await tables.write(() => {
        const replaced = replaces ? present.map(({ id }) => id) : [];
        const removed = removeMessages(tables, [...gone, ...replaced], times);
        tables.run(`DELETE FROM queue_running WHERE ${IN_IDS}`, JSON.stringify(gone));
        tables.run(`DELETE FROM kvkit_received WHERE ${IN_IDS}`, JSON.stringify(gone));
        deleteNotes(tables, [...removed, ...gone]);
        for (const id of gone) times.delete(id);
        let added = 0;
        for (const message of present) {
          const { id } = message;
          const isNew = tables.run("INSERT OR IGNORE INTO kvkit_received VALUES (?)", id) > 0;
          if (!removed.delete(id)) {
            if (!isNew || times.has(id)) continue;
            added++;
          }
          insertMessage(tables, message);
          if (replaces) times.set(id, Math.ceil(message.dueAt));
        }
        trimFailed(tables, { byCount: true });
        return added;
      });
      this.#wake();
      return added;
    };
  }

  async received(): Promise<string[]> {
    await nextTurn();
    const query = `SELECT json_group_array(id) FROM ${orEmpty(this.#tables, "kvkit_received")}`;
    return JSON.parse(this.#tables.value<string>(query));
  }

  async missing(ids: string[]): Promise<string[]> {
    await nextTurn();
    const held = this.#times();
    return ids.filter((id) => !held.has(id));
  }

  #wake(): void {
    for (const wake of this.#wakers) wake();
  }

  get #tables(): QueueTables {
    return this.#file.writer;
  }

  /** The time of each message. Deno has no index of the ids, but finds a row at once by both. */
  #times(): Map<string, number> {
    const query = `SELECT json_group_array(json_array(id, ts)) FROM (SELECT id, ts FROM queue
      UNION ALL SELECT id, deadline FROM queue_running
      UNION ALL SELECT id, failed_at FROM ${orEmpty(this.#tables, "kvkit_failed")})`;
    return new Map(JSON.parse(this.#tables.value<string>(query)));
  }
}

/** Removes those of `ids` that are queued or failed, and gives them. `times` has a hint for each one held. */
function removeMessages(
  tables: QueueTables,
  ids: string[],
  times: Map<string, number>,
): Set<string> {
  const removed = new Set(
    ids.filter((id) =>
      tables.run("DELETE FROM queue WHERE ts = ? AND id = ?", times.get(id) ?? 0, id) +
          tables.run("DELETE FROM kvkit_failed WHERE id = ?", id) > 0
    ),
  );
  // A worker of this file may have given these another time.
  const moved = ids.filter((id) => times.has(id) && !removed.has(id));
  if (moved.length === 0) return removed;
  const query = `DELETE FROM queue WHERE ${IN_IDS} RETURNING id`;
  for (const { id } of tables.all<{ id: string }>(query, JSON.stringify(moved))) removed.add(id);
  return removed;
}
