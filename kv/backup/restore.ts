import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions, MultiResult } from "../../core/bulk/types.ts";
import { chunk } from "../../core/chunk.ts";
import { unlessAborted } from "../../core/promises.ts";
import { backendOf } from "../backends/backend_of.ts";
import type { KvOperation } from "../bulk/options.ts";
import { outerKey } from "../bulk/read/read_page.ts";
import { EVERYTHING, type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import type { Queue } from "../database/queue.ts";
import { asSnapshot } from "../database/reader.ts";
import { queueWorkers, workersOf } from "../database/handles.ts";
import { messagesLeftIn } from "../queue/move_messages.ts";
import { Mirror, type MirrorSettings } from "../transfer/mirror/mirror.ts";

const IDS_AT_ONCE = 500;

export interface RestorePointOptions
  extends BulkOptions, ExcludeOptions, Pick<MirrorSettings, "dryRun" | "onDelete" | "onWrite"> {
  selector?: KvSelectors;
  /** Restore the queue even into a database that is not empty, where its jobs may have run since. */
  queue?: boolean;
  /** Accept a point of which nothing is selected, although that deletes entries. */
  allowEmpty?: boolean;
}

export type RestoreResult = MultiResult & { deleted: number; messagesDeleted?: number };

/** Makes the selected part of `kv` equal to a point from `openBackup`. */
export function restorePoint(
  point: Deno.Kv,
  kv: Deno.Kv,
  options: RestorePointOptions,
): Promise<RestoreResult> {
  const { selector = EVERYTHING, exclude, dryRun, allowEmpty } = options;
  const selection = new Selection(selector, exclude);
  const queue = (options.queue ? workersOf(kv) : queueWorkers.get(kv))?.queue;
  return new Operation<Deno.KvKey>(options).run(async (operation) => {
    const store = backendOf(kv);
    const isEmpty = !await outerKey(store, operation) &&
      !(await messagesLeftIn(kv, options)).messagesLeft;
    const mirror = new Mirror(store, operation, options);
    await mirror.copyAll(asSnapshot(backendOf(point)), selection, allowEmpty || isEmpty);
    const result = mirror.result();
    // Handlers would run without the entries that failed.
    if (!queue || !(options.queue || isEmpty) || !result.ok) {
      return { ...result, ...await messagesLeftIn(point, options) };
    }
    const deletes = new Selection(selector).isEverything;
    const restoring = restoreMessages(workersOf(point).queue, queue, operation, {
      dryRun,
      deletes,
    });
    return { ...result, ...await unlessAborted(restoring, operation.stopped) };
  });
}

/** Unlike a copy, it also brings back the messages that `to` has received and handled before. */
async function restoreMessages(
  from: Queue,
  to: Queue,
  operation: KvOperation,
  { dryRun = false, deletes = false },
): Promise<{ messages: number; messagesDeleted?: number }> {
  const others = new Set<string>();
  for await (const page of to.list()) for (const { id } of page) others.add(id);
  const handled = new Set(await to.received()).difference(others);
  const mirror = dryRun ? undefined : to.receiver({ replaces: true });
  let messages = 0;
  for await (const present of from.list()) {
    const gone = present.map(({ id }) => id).filter((id) => handled.has(id));
    messages += present.filter(({ id }) => !others.delete(id)).length;
    if (mirror && gone.length > 0) await operation.request(() => mirror({ present: [], gone }));
    if (mirror) await operation.request(() => mirror({ present, gone: [] }));
  }
  if (!deletes || others.size === 0) return { messages };
  for (const ids of dryRun ? [] : chunk([...others], IDS_AT_ONCE)) {
    await operation.request(() => mirror!({ present: [], gone: ids }));
  }
  return { messages, messagesDeleted: others.size };
}
