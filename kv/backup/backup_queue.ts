import { chunk } from "../../core/chunk.ts";
import { pagesOf } from "../database/backend.ts";
import type { MessageCounts, MessageState, Queue, StoredMessage } from "../database/queue.ts";
import { MESSAGE_KEYS, messageKey, toMessage } from "./message_entry.ts";
import type { PointReader } from "./versions.ts";

const PAGE_SIZE = 250;

export function readOnlyError(): TypeError {
  return new TypeError("A backup or an export can only be read. Restore it into a store first");
}

function refuse(): never {
  throw readOnlyError();
}

/** The messages of one point. */
export class BackupQueue implements Queue {
  readonly listen = refuse;
  readonly retry = refuse;
  readonly delete = refuse;
  readonly receiver = refuse;
  readonly #reader: PointReader;

  constructor(reader: PointReader) {
    this.#reader = reader;
  }

  async count(): Promise<MessageCounts> {
    const counts = { waiting: 0, delayed: 0, running: 0, failed: 0 };
    for await (const page of this.#byId()) for (const { state } of page) counts[state]++;
    return counts;
  }

  /** In the order in which they fall due, as a store lists them. */
  async *list(wanted?: MessageState): AsyncGenerator<StoredMessage[]> {
    const found: { id: string; dueAt: number }[] = [];
    for await (const page of this.#byId()) {
      for (const { id, state, dueAt } of page) {
        if (!wanted || state === wanted) found.push({ id, dueAt });
      }
    }
    for (const page of chunk(found.sort((a, b) => a.dueAt - b.dueAt), PAGE_SIZE)) {
      yield this.#reader.get(page.map(({ id }) => messageKey(id)))
        .map((entry) => toMessage(entry!, this.#reader.time));
    }
  }

  received(): Promise<string[]> {
    return Promise.resolve([]);
  }

  missing(ids: string[]): Promise<string[]> {
    const absent = (page: string[]) => {
      const found = this.#reader.get(page.map(messageKey));
      return page.filter((_, at) => !found[at]);
    };
    return Promise.try(() => chunk(ids, PAGE_SIZE).flatMap(absent).toArray());
  }

  async *#byId(): AsyncGenerator<StoredMessage[]> {
    for await (
      const page of pagesOf(MESSAGE_KEYS, PAGE_SIZE, (rest) => this.#reader.entries(rest))
    ) {
      yield page.map((entry) => toMessage(entry, this.#reader.time));
    }
  }
}
