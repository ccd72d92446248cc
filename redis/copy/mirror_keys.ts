import type { MultiResult } from "../../core/bulk/types.ts";
import { identityOf } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import { PART_ITEMS } from "../key.ts";
import { summarize } from "../read/summary.ts";
import type { RedisSelection } from "../selection.ts";
import type { RawArgument } from "../store.ts";
import type { RedisWriteOptions } from "../types.ts";
import { comparingReader, Mirror } from "../write/mirror.ts";

type Use = (names: RawArgument[]) => Promise<void>;

export interface MirrorRun {
  from: Endpoint;
  to: Endpoint;
  selection: RedisSelection;
  /** Gives `use` the source's selected keys. */
  forEachPage(use: Use): Promise<void>;
  copy: Use;
}

/** Copies the keys that differ, and then deletes those that the source lacks. */
export async function mirrorKeys(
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
