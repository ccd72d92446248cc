import { areSelectors, checkOptions, checkSource } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { Job } from "../../core/bulk/batch.ts";
import { schedule } from "../../core/bulk/scheduler.ts";
import type { BulkOptions, MultiResult, Source } from "../../core/bulk/types.ts";
import { textIfExact } from "../bytes.ts";
import { fullName, keyTarget, shortName } from "./key_target.ts";
import { apply, type RedisOperation } from "../outcome.ts";
import { RedisSelection } from "../select/selection.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import type { KeySelectors, RedisExcludeOptions } from "../types.ts";

/** A key, or anything that has one, such as an entry. */
type Listed = string | { key: string };

interface Removal extends Job<string> {
  name: RawArgument;
}

export function wipe(store: RedisStore, options?: BulkOptions): Promise<MultiResult<string>> {
  return multiDelete(store, { match: "*" }, options);
}

export async function multiDelete(
  store: RedisStore,
  what: Source<Listed> | KeySelectors,
  options: BulkOptions & RedisExcludeOptions = {},
): Promise<MultiResult<string>> {
  if (areSelectors<KeySelectors>(what)) {
    checkOptions(options, ["exclude"]);
    const selection = new RedisSelection(what, options.exclude, { allowEmpty: false });
    return await new Operation<string>(options)
      .run((operation) => deleteSelected(store, operation, selection));
  }
  checkOptions(options);
  checkSource(what, "keys");
  return await new Operation<string>(options)
    .run((operation) => deleteListed(store, operation, what));
}

async function deleteListed(
  store: RedisStore,
  operation: RedisOperation,
  keys: Source<Listed>,
): Promise<MultiResult<string>> {
  const target = keyTarget<Removal>(store, operation, async (removals) => {
    await unlink(store, operation, removals);
    operation.applied += removals.length;
  });
  await schedule(operation, target, (add) =>
    add(keys, (listed) => {
      const key = listed instanceof Object && "key" in listed ? listed.key : listed;
      try {
        const name = fullName(store, key);
        return { key, name, bytes: name.length, keyBytes: 0 };
      } catch (reason) {
        operation.fail(key, reason);
      }
    }));
  return operation.result();
}

async function deleteSelected(
  store: RedisStore,
  operation: RedisOperation,
  selection: RedisSelection,
): Promise<MultiResult<string>> {
  // The server's count leaves out a key that SCAN gave twice.
  const tally = (_keys: string[], removed: number) => void (operation.applied += removed);
  await deleteFound(store, operation, selection.pages(store, operation), tally);
  return operation.result();
}

/** Deletes keys by the server's names for them. `tally` is told each batch, and how many existed. */
export async function deleteFound(
  store: RedisStore,
  operation: RedisOperation,
  pages: AsyncIterable<RawArgument[]>,
  tally: (keys: string[], removed: number) => void,
): Promise<void> {
  const target = keyTarget<Removal>(store, operation, async (removals) => {
    tally(removals.map(({ key }) => key), await unlink(store, operation, removals));
  });
  await schedule(operation, target, async (add) => {
    for await (const page of pages) {
      await add(page, (found) => {
        const name = textIfExact(found);
        const alone = store.route(["UNLINK", name]) !== "shared";
        return { key: shortName(store, name), name, bytes: found.length, keyBytes: 0, alone };
      });
    }
  });
}

function unlink(
  store: RedisStore,
  operation: RedisOperation,
  removals: Removal[],
): Promise<number> {
  const names = removals.map(({ name }) => name);
  return apply(store, operation, ["UNLINK", ...names], names.length).then(Number);
}
