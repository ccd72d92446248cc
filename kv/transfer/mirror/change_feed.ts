import { chunk } from "../../../core/chunk.ts";
import type { KvOperation } from "../../bulk/options.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import { snapshotOf } from "../../bulk/read/snapshot.ts";
import type { Backend } from "../../database/backend.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import type { Queue } from "../../database/queue.ts";
import type {
  ChangeFeed,
  ChangeFeedOptions,
  MessageChanges,
  Snapshot,
} from "../../database/reader.ts";

/** Nothing is known about the size of their values. */
const KEYS_AT_ONCE = 100;

export interface FeedOptions extends Omit<ChangeFeedOptions, "withQueue"> {
  selection: Selection;
  /** The store's queue, if each state is to come with its messages. */
  queue?: Queue;
}

/** The states of a store, with only the selected keys among their changes, a few at a time. */
export function changeFeedOf(
  store: Backend,
  { selection, queue, ...options }: FeedOptions,
): ChangeFeed {
  const feed = store.changeFeed?.({ ...options, withQueue: !!queue }) ??
    snapshotChain(store, queue);

  async function* selected(pages: AsyncIterable<ByteText[]>): AsyncGenerator<ByteText[]> {
    for await (const keys of pages) {
      yield* chunk(keys.filter((key) => selection.includes(key)), KEYS_AT_ONCE);
    }
  }

  return {
    async next(operation) {
      const changes = await feed.next(operation);
      changes.changed &&= selected(changes.changed);
      return changes;
    },
    [Symbol.asyncDispose]: () => feed[Symbol.asyncDispose](),
  };
}

/** For a store without a feed of its own. It keeps each snapshot until the next has been read. */
function snapshotChain(store: Backend, queue?: Queue): ChangeFeed {
  let previous: Snapshot | undefined;
  let current: Snapshot | undefined;
  return {
    async next(operation: KvOperation) {
      const options = { isFollowed: true, ...queue && { queueSince: current ?? null } };
      const source = await snapshotOf(store, operation, options);
      const takenAt = store.snapshot && Date.now();
      [previous, current] = [current, source];
      const changed = previous?.changedKeys?.();
      const messages = queue && (source.messages ?? await listed(queue));
      return {
        source,
        takenAt,
        changed: changed && operation.requestEach(changed),
        messages: messages && { ...messages, pages: operation.requestEach(messages.pages) },
        tracksChanges: source.changedKeys !== undefined,
        async [Symbol.asyncDispose]() {
          await previous?.[Symbol.asyncDispose]();
          previous = undefined;
        },
      };
    },
    async [Symbol.asyncDispose]() {
      await previous?.[Symbol.asyncDispose]();
      await current?.[Symbol.asyncDispose]();
    },
  };
}

/** For a queue in this process, which is read at once and so belongs to the snapshot. */
async function listed(queue: Queue): Promise<MessageChanges> {
  const lists = await Array.fromAsync(queue.list());
  async function* pages() {
    for (const present of lists) yield { present, gone: [] };
  }
  return { isWhole: true, pages: pages() };
}
