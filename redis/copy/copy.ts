import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { MultiResult } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { Endpoint } from "../endpoint.ts";
import { KvDatabaseGuard } from "../kv_database_guard.ts";
import { RedisSelection } from "../selection.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import type { RedisCopyOptions } from "../types.ts";
import { KeyWriter, withDefaults, WRITE_OPTIONS } from "../write/key_writer.ts";
import { mirrorKeys } from "./mirror_keys.ts";
import { overlaps } from "./overlaps.ts";
import { PageCopier } from "./page_copier.ts";

export async function copyKeys(
  source: RedisStore,
  destination: RedisStore,
  options: RedisCopyOptions = {},
): Promise<MultiResult<string>> {
  checkOptions(options, ["selector", "exclude", ...WRITE_OPTIONS]);
  const { mirror, overwrite, dryRun, allowEmpty } = withDefaults(options);
  const selection = new RedisSelection(options.selector, options.exclude);
  return await new Operation<string>(traced("copy", options, source.client, destination.client))
    .run(async (operation) => {
      const [from, to] = await Promise.all(
        [source, destination].map((store) => Endpoint.open(store, operation)),
      );
      const renames = source.keyPrefix !== destination.keyPrefix;
      // Otherwise a copy onto itself finds that every key exists, and writes nothing.
      const ontoItself = !dryRun && (overwrite || renames) && await overlaps(from, to);
      if (ontoItself && renames) {
        throw new Error("Both ends are one database, and one's keyPrefix lies within the other's");
      }
      const writer = new KeyWriter(to, overwrite);
      const copier = new PageCopier(from, to, writer);
      const [atSource, atDestination] = [from, to].map((end) => new KvDatabaseGuard(end));
      const copy = (names: RawArgument[]) => dryRun ? writer.dryRun(names) : copier.copy(names);
      async function forEachPage(use: typeof copy): Promise<void> {
        let isEmpty = true;
        await selection.forEachPage(from, async (names) => {
          isEmpty = false;
          if (ontoItself) operation.skipped += names.length;
          else {await use(names.filter((name) =>
              atSource.mayRead(name) && atDestination.mayChange(name)
            ));}
        });
        if (isEmpty && !allowEmpty) {
          throw new Error("The source has no selected key; set allowEmpty if that is intended");
        }
      }
      if (mirror && !ontoItself) {
        return await mirrorKeys({ from, to, selection, forEachPage, copy }, options);
      }
      await forEachPage(copy);
      return { ...operation.result(), skipped: operation.skipped, ...mirror && { deleted: 0 } };
    });
}
