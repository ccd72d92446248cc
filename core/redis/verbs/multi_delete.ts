import { checkOptions, checkSource, isSource } from "../../arguments.ts";
import { Operation } from "../../bulk/operation.ts";
import type { Job } from "../../bulk/batch.ts";
import { schedule } from "../../bulk/scheduler.ts";
import type { BulkOptions, MultiResult, Source } from "../../bulk/types.ts";
import { textIfExact } from "../bytes.ts";
import { fullName, keyTarget, shortName } from "./key_target.ts";
import { apply, type RedisOperation } from "../outcome.ts";
import { scanPages, toGlob } from "./scan_pages.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import type { KeySelector } from "../types.ts";

/** A key, or anything that has one, such as an entry. */
type Listed = string | { key: string };

interface Removal extends Job<string> {
  name: RawArgument;
}

export async function multiDelete(
  store: RedisStore,
  keysOrSelector: Source<Listed> | KeySelector,
  options: BulkOptions = {},
): Promise<MultiResult<string>> {
  checkOptions(options);
  if (typeof keysOrSelector !== "object") checkSource(keysOrSelector, "keys");
  if (isSource(keysOrSelector)) {
    return await new Operation<string>(options)
      .run((operation) => deleteListed(store, operation, keysOrSelector));
  }
  const glob = toGlob(keysOrSelector, { allowEmpty: false });
  return await new Operation<string>(options)
    .run((operation) => deleteMatching(store, operation, glob));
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

async function deleteMatching(
  store: RedisStore,
  operation: RedisOperation,
  glob: string,
): Promise<MultiResult<string>> {
  const target = keyTarget<Removal>(store, operation, async (removals) => {
    // The server's count leaves out a key that SCAN gave twice.
    const removed = await unlink(store, operation, removals);
    operation.applied += removed;
  });
  await schedule(operation, target, async (add) => {
    for await (const page of scanPages(store, operation, glob)) {
      await add(page, (found) => {
        const name = textIfExact(found);
        const alone = store.route(["UNLINK", name]) !== "shared";
        return { key: shortName(store, name), name, bytes: found.length, keyBytes: 0, alone };
      });
    }
  });
  return operation.result();
}

function unlink(
  store: RedisStore,
  operation: RedisOperation,
  removals: Removal[],
): Promise<number> {
  const names = removals.map(({ name }) => name);
  return apply(store, operation, ["UNLINK", ...names], names.length).then(Number);
}
