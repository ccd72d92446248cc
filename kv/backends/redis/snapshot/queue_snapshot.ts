import { text } from "../../../../redis/bytes.ts";
import type { Script } from "../../../../redis/script.ts";
import type { RawReply } from "../../../../redis/store.ts";
import type { MessagePage } from "../../../database/queue.ts";
import type { MessageChanges } from "../../../database/reader.ts";
import { MOST_PER_SCRIPT } from "../lua/queue.ts";
import { CHANGED_MESSAGES, SNAPSHOT_MESSAGES } from "../lua/snapshot.ts";
import { stateOf, toStoredMessage } from "../queue/message.ts";
import { clockAhead } from "../server_clock.ts";

/** Runs a script on a snapshot, and rejects if that is no longer right. */
export type Ask = (script: Script, words: string[]) => Promise<RawReply[]>;

/** The messages of a snapshot: all of them, or those that changed since the snapshot before. */
export class QueueSnapshot implements MessageChanges {
  readonly id: string;
  readonly isWhole: boolean;
  readonly pages: AsyncIterable<MessagePage>;
  readonly #ask: Ask;
  readonly #takenAt: number;
  /** What SNAPSHOT_MESSAGES needs to know that it is still right. */
  readonly #state: string[];

  /** `opened` is the queue's part of OPEN_SNAPSHOT's reply. `liveIds` gives those of the present queue. */
  constructor(
    id: string,
    ask: Ask,
    opened: string[],
    previous: QueueSnapshot | undefined,
    liveIds: () => AsyncIterable<string[]>,
  ) {
    const [takenAt, mode, ...state] = opened;
    this.id = id;
    this.#ask = ask;
    this.#takenAt = Number(takenAt);
    this.#state = state;
    this.isWhole = mode === "whole";
    this.pages = this.isWhole ? this.#all(liveIds()) : this.#changes(previous!.#changedIds("all"));
  }

  /** A message that the listing misses has moved or gone meanwhile, and so it was saved. */
  async *#all(liveIds: AsyncIterable<string[]>): AsyncGenerator<MessagePage, void> {
    for (const pages of [liveIds, this.#changedIds("")]) {
      for await (const { present } of this.#changes(pages)) yield { present, gone: [] };
    }
    await this.#ask(SNAPSHOT_MESSAGES, this.#state);
  }

  async *#changes(pages: AsyncIterable<string[]>): AsyncGenerator<MessagePage, void> {
    for await (const ids of pages) {
      while (ids.length > 0) {
        const askedAt = Date.now();
        const reply = await this.#ask(SNAPSHOT_MESSAGES, [...this.#state, ...ids]);
        const [now, ...words] = reply.map(text);
        const ahead = clockAhead(Number(now), askedAt);
        const page: MessagePage = { present: [], gone: [] };
        ids.splice(0, words.length / 3).forEach((id, at) => {
          const [scoreText, status, record] = words.slice(3 * at, 3 * at + 3);
          if (!record) return page.gone.push(id);
          const score = Number(scoreText);
          const state = stateOf(score, status, this.#takenAt);
          page.present.push(toStoredMessage({ id, score, state, status, record }, ahead));
        });
        yield page;
      }
    }
  }

  /** With "all", it rejects unless the server has kept every id. */
  async *#changedIds(needs: "all" | ""): AsyncGenerator<string[], void> {
    for (let last = "";;) {
      const ids = (await this.#ask(CHANGED_MESSAGES, [last, needs])).map(text);
      const isLast = ids.length < MOST_PER_SCRIPT;
      last = ids.at(-1)!;
      yield ids;
      if (isLast) return;
    }
  }
}
