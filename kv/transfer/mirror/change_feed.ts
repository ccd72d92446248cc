import type { KvOperation } from "../../bulk/options.ts";
import { snapshotOf } from "../../bulk/read/snapshot.ts";
import type { Backend } from "../../database/backend.ts";
import type { ByteText, KeyRange } from "../../database/codec/stored.ts";
import type { ChangeFeed, Snapshot } from "../../database/reader.ts";

/** The store's own feed, or else one that keeps each snapshot until the next has been read. */
export function changeFeedOf(store: Backend, ranges: KeyRange[]): ChangeFeed {
  return store.changeFeed?.(ranges) ?? snapshotChain(store, ranges);
}

function snapshotChain(store: Backend, ranges: KeyRange[]): ChangeFeed {
  let previous: Snapshot | undefined;
  let current: Snapshot | undefined;

  async function* within(pages: AsyncIterable<ByteText[]>): AsyncGenerator<ByteText[]> {
    for await (const keys of pages) {
      yield keys.filter((key) => ranges.some(({ start, end }) => key >= start && key < end));
    }
  }

  return {
    async next(operation: KvOperation) {
      const source = await snapshotOf(store, operation);
      [previous, current] = [current, source];
      const changed = previous?.changedKeys?.()[Symbol.asyncIterator]();
      const timed = changed && { next: () => operation.request(() => changed.next()) };
      return {
        source,
        changed: timed && within({ [Symbol.asyncIterator]: () => timed }),
        tracksChanges: source.changedKeys !== undefined,
        async [Symbol.asyncDispose]() {
          await previous?.[Symbol.asyncDispose]();
          previous = undefined;
        },
      };
    },
    async [Symbol.asyncDispose]() {
      await current?.[Symbol.asyncDispose]();
    },
  };
}
