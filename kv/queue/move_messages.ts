import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions, MultiCounts } from "../../core/bulk/types.ts";
import { unlessAborted } from "../../core/promises.ts";
import type { KvOperation } from "../bulk/options.ts";
import { queueWorkers } from "../database/handles.ts";
import { checkPortable, type MessageCounts, type Queue } from "../database/queue.ts";

/**
 * Adds the messages of `from` to `to`, under the same ids, and gives their number. A store remembers
 * the ids that it has received, so no later move doubles a message or brings one back. With `mirror`
 * it also deletes those of an earlier move that `from` no longer has. Without `to`, it only counts.
 */
export async function moveMessages(
  { from, to }: { from: Queue; to?: Queue },
  operation: KvOperation,
  mirror = false,
): Promise<number> {
  if (!to) return total(await operation.request(() => from.count()));
  // This is any number of requests, so the timeout of one does not fit it.
  await unlessAborted(deleteHandled(from, to, mirror), operation.stopped);
  const receive = to.receiver({ replaces: false });
  let added = 0;
  for await (const present of operation.requestEach(from.list())) {
    checkPortable(present);
    added += await operation.request(() => receive({ present, gone: [] }));
  }
  return added;
}

/**
 * On the way back, the old store still has the messages that the new one has since handled or seen
 * fail. They are deleted there, so that none runs again, and the failed ones then arrive as failed.
 */
async function deleteHandled(source: Queue, destination: Queue, mirror: boolean): Promise<void> {
  const sent = await source.received();
  if (sent.length === 0 && !mirror) return;
  const arrived = new Set(await destination.received());
  const moved = new Set(mirror ? [...sent, ...arrived] : sent);
  if (moved.size === 0) return;
  const failed = (await failedIds(source)).intersection(moved).difference(
    await failedIds(destination),
  );
  // One that the destination has received as failed before has been retried there since.
  const stale = mirror ? failed : failed.difference(arrived);
  await destination.delete([...await source.missing([...moved]), ...stale]);
}

async function failedIds(queue: Queue): Promise<Set<string>> {
  const ids = new Set<string>();
  for await (const page of queue.list("failed")) for (const { id } of page) ids.add(id);
  return ids;
}

/** What a copy of the entries leaves behind. The entries have arrived, so this never fails. */
export async function messagesLeftIn(
  kv: Deno.Kv,
  { signal, timeout }: BulkOptions,
): Promise<Pick<MultiCounts, "messagesLeft">> {
  const workers = queueWorkers.get(kv);
  if (!workers) return {};
  const messagesLeft = await new Operation({ signal, timeout })
    .run((operation) => operation.request(() => workers.queue.count())).then(total, () => 0);
  return messagesLeft > 0 ? { messagesLeft } : {};
}

function total({ waiting, delayed, running, failed }: MessageCounts): number {
  return waiting + delayed + running + failed;
}
