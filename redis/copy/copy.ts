import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { MultiResult } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { identityOf } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { PART_ITEMS } from "../key.ts";
import { KvDatabaseGuard } from "../kv_database_guard.ts";
import { summarize } from "../read/summary.ts";
import { RedisSelection } from "../selection.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import type { RedisCopyOptions, RedisWriteOptions } from "../types.ts";
import { KeyWriter, withDefaults, WRITE_OPTIONS } from "../write/key_writer.ts";
import { comparingReader, Mirror } from "../write/mirror.ts";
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
      const mayCopy = (name: RawArgument) =>
        atSource.mayRead(name) && atDestination.mayChange(name);
      const copy: Use = (names) => dryRun ? writer.dryRun(names) : copier.copy(names);
      async function forEachPage(use: Use): Promise<void> {
        let isEmpty = true;
        await selection.forEachPage(from, async (names) => {
          isEmpty = false;
          if (ontoItself) operation.skipped += names.length;
          else await use(names.filter(mayCopy));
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

type Use = (names: RawArgument[]) => Promise<void>;

interface MirrorRun {
  from: Endpoint;
  to: Endpoint;
  selection: RedisSelection;
  /** Gives `use` the source's selected keys. */
  forEachPage(use: Use): Promise<void>;
  copy: Use;
}

/** Copies the keys that differ, and then deletes those that the source lacks. */
async function mirrorKeys(
  { from, to, selection, forEachPage, copy }: MirrorRun,
  options: RedisWriteOptions,
): Promise<MultiResult<string>> {
  const mirror = new Mirror(to, from);
  const reader = comparingReader(from);

  async function copyChanged(names: RawArgument[]): Promise<void> {
    // The destination is asked first, so that a key which it lacks is read only once.
    const present = await mirror.present(names);
    const source = await summarize(reader, Array.from(present.values(), ({ name }) => name));
    const changed = names.filter((name) => {
      const summary = source.get(identityOf(name));
      const isGone = !summary && present.has(identityOf(name));
      if (!isGone) mirror.keep(name);
      return summary ? !mirror.skips(summary, present) : !isGone;
    });
    if (changed.length > 0) await copy(changed);
  }

  const disconnects = from.store.disconnects?.();
  await forEachPage(copyChanged);
  // A scan may miss a key that was made, or deleted and made again, while it ran.
  return await mirror.finish(selection, options, async (names) => {
    const found = await existing(from, names);
    if (found.size > 0) await copyChanged([...found]);
    const extra = names.filter((name) => !found.has(name));
    if (extra.length === 0 || from.store.disconnects?.() === disconnects) return extra;
    throw new Error(
      "The connection to the source was lost, and a server that restarts may lose its keys, so " +
        "the mirror stopped before it deleted any more. Check the source, and run it again",
    );
  });
}

async function existing(end: Endpoint, names: RawArgument[]): Promise<Set<RawArgument>> {
  const { store, operation } = end;
  const keys = names.map((name) => end.keyOf(name));
  if (!end.isSharded && keys.length <= PART_ITEMS && names.every((name) => end.canScript(name))) {
    const askAll = () => operation.request(() => store.send(["EXISTS", ...keys]));
    if (Number(await end.tryBatch("EXISTS", askAll)) === 0) return new Set();
  }
  const replies = await Promise.all(keys.map((key) => end.ask("EXISTS", key)));
  return new Set(names.filter((_, index) => Number(replies[index]) > 0));
}
