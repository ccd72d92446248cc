import { checkOptions, checkSource, isSource } from "../arguments.ts";
import { Operation } from "../operation.ts";
import type { Job } from "../batch.ts";
import { type Add, schedule } from "../scheduler.ts";
import type { BulkOptions, MultiResult, Source } from "../types.ts";
import { textIfExact } from "./bytes.ts";
import { fullName, keyTarget, shortName } from "./key_target.ts";
import { apply, type RedisOperation } from "./outcome.ts";
import { scanPages, toGlob } from "./scan_pages.ts";
import type { Argument, RedisStore } from "./store.ts";
import type { KeySelector } from "./types.ts";

interface Removal extends Job<string> {
  name: Argument;
}

export async function multiDelete(
  store: RedisStore,
  keysOrSelector: Source<string> | KeySelector,
  options: BulkOptions = {},
): Promise<MultiResult<string>> {
  checkOptions(options);
  if (typeof keysOrSelector !== "object") checkSource(keysOrSelector, "keys");
  const source = isSource(keysOrSelector)
    ? keysOrSelector
    : toGlob(keysOrSelector, { allowEmpty: false });
  const scanning = typeof source === "string";
  return await new Operation<string>(options).run(async (operation) => {
    const target = keyTarget<Removal>(store, operation, async (removals) => {
      const names = removals.map(({ name }) => name);
      const removed = await apply(store, operation, ["UNLINK", ...names], names.length);
      // The server's count leaves out a key that SCAN gave twice.
      operation.applied += scanning ? Number(removed) : names.length;
    });
    await schedule(
      operation,
      target,
      (add) =>
        scanning ? addMatches(store, operation, source, add) : add(source, (key) => {
          try {
            const name = fullName(store, key);
            return { key, name, bytes: name.length, keyBytes: 0 };
          } catch (reason) {
            operation.fail(key, reason);
          }
        }),
    );
    return operation.result();
  });
}

async function addMatches(
  store: RedisStore,
  operation: RedisOperation,
  glob: string,
  add: Add<Removal>,
): Promise<void> {
  for await (const page of scanPages(store, operation, glob)) {
    await add(page, (name) => ({
      key: shortName(store, name),
      name: textIfExact(name),
      bytes: name.length,
      keyBytes: 0,
      alone: store.route(["UNLINK", name]) !== "shared",
    }));
  }
}
