// What needs only the names of the selected keys.
import { Operation } from "../../../core/bulk/operation.ts";
import type { MultiResult } from "../../../core/bulk/types.ts";
import { text } from "../../../core/redis/bytes.ts";
import { emitted } from "../../../core/redis/emitted.ts";
import { Endpoint } from "../../../core/redis/endpoint.ts";
import { RedisSelection as NameFilter } from "../../../core/redis/select/selection.ts";
import type { RawArgument } from "../../../core/redis/store.ts";
import { spellKey } from "../../keys.ts";
import type { Server } from "../open_server.ts";
import type { Limits, Outline } from "../store.ts";
import type { RedisSelectors } from "./selection.ts";

/** Connects if need be. */
export type Open = () => Promise<Server & { limits: Limits }>;

/** Runs `work` as one bulk call on the pages of selected names, in which each name comes once. */
export async function* withNames<Item>(
  open: Open,
  { selector, exclude }: RedisSelectors,
  work: (pages: AsyncIterable<RawArgument[]>, from: Endpoint) => AsyncIterable<Item>,
): AsyncGenerator<Item> {
  const { store, limits } = await open();
  const filter = new NameFilter(selector, exclude);
  yield* Operation.stream<string, Item>(limits, async function* (operation) {
    const from = new Endpoint(store, operation);
    yield* work(emitted(operation, (emit) => filter.forEachPage(from, emit)), from);
  });
}

function namePages(open: Open, selectors: RedisSelectors): AsyncGenerator<RawArgument[]> {
  return withNames(open, selectors, async function* (pages, { operation }) {
    for await (const names of pages) {
      operation.read += names.length;
      yield names;
    }
  });
}

export async function countNames(open: Open, selectors: RedisSelectors): Promise<number> {
  const { client, limits } = await open();
  if (!selectors.selector && selectors.exclude.length === 0) return await client.countAll(limits);
  let count = 0;
  for await (const names of namePages(open, selectors)) count += names.length;
  return count;
}

export async function deleteNames(
  open: Open,
  selectors: RedisSelectors,
): Promise<MultiResult<string>> {
  const { client, store, limits } = await open();
  const { selector = [], exclude } = selectors;
  if (exclude.length === 0 && selector.length <= 1) {
    return await (selector[0] ? client.multiDelete(selector[0], limits) : client.wipe(limits));
  }
  return await new Operation<string>(limits).run(async (operation) => {
    const end = new Endpoint(store, operation);
    const unlink = (name: RawArgument) =>
      end.publish("UNLINK", name).then(
        (count) => void (operation.applied += Number(count)),
        (reason) => end.fail(name, reason),
      );
    // One at a time, a key that the server refuses or is moving holds up no other.
    await new NameFilter(selectors.selector, exclude).forEachPage(end, async (names) => {
      await Promise.all(names.map(unlink));
    });
    operation.stopped.throwIfAborted();
    return operation.result();
  });
}

export function outline(open: Open, selectors: RedisSelectors): Outline {
  async function* pages(): AsyncGenerator<string[][]> {
    for await (const names of namePages(open, selectors)) {
      yield names.map((name) => text(name).split(/(?<=:)/).map(spellKey));
    }
  }
  const depths = selectors.selector?.map(({ prefix = "" }) => prefix.split(":").length - 1);
  return { depth: Math.min(...depths ?? [0]), pages: pages() };
}
