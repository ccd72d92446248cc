import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions, MultiCounts } from "../../core/bulk/types.ts";
import { unlessAborted } from "../../core/promises.ts";
import type { KvOperation } from "../bulk/options.ts";
import {
  checkPortable,
  type MessageCounts,
  type Queue,
  type StoredMessage,
} from "../database/queue.ts";
import { findWorkers, workersOf } from "../database/handles.ts";

export interface MoveOptions {
  /** Also deletes the messages of an earlier move that the source no longer has. */
  mirror?: boolean;
  /** Counts the source's messages, and changes nothing. */
  dryRun?: boolean;
}

/** Throws now for what `moveMessages` would refuse once the entries had been copied. */
export function checkMove(from: Deno.Kv, to: Deno.Kv, { dryRun }: MoveOptions): void {
  workersOf(from);
  if (!dryRun) workersOf(to);
}

/**
 * Adds the messages of `from` to `to`, under the same ids, and leaves `from` as it is. A store
 * remembers the ids that it has received, so no later move doubles a message or brings one back.
 */
export async function moveMessages(
  from: Deno.Kv,
  to: Deno.Kv,
  operation: KvOperation,
  { mirror, dryRun }: MoveOptions,
): Promise<Pick<MultiCounts, "messages">> {
  const source = workersOf(from).queue;
  if (dryRun) return { messages: total(await operation.request(() => source.count())) };
  const destination = workersOf(to).queue;

  // This is any number of requests, so the timeout of one does not fit it.
  await unlessAborted(deleteHandled(source, destination, mirror), operation.stopped);

  const pages = source.list()[Symbol.asyncIterator]();
  const receive = destination.receiver({ replaces: false });
  let messages = 0;
  try {
    for (let page: StoredMessage[]; (page = (await operation.request(() => pages.next())).value);) {
      checkPortable(page);
      messages += await operation.request(() => receive({ present: page, gone: [] }));
    }
  } finally {
    // Not awaited, since after a timeout that would wait for the overdue page.
    pages.return?.().catch(() => {});
  }
  return { messages };
}

/**
 * On the way back, the old store still has the messages that the new one has since handled or seen
 * fail. They are deleted there, so that none runs again, and the failed ones then arrive as failed.
 */
async function deleteHandled(source: Queue, destination: Queue, mirror = false): Promise<void> {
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
  const workers = findWorkers(kv);
  if (!workers) return {};
  const messagesLeft = await new Operation({ signal, timeout })
    .run((operation) => operation.request(() => workers.queue.count())).then(total, () => 0);
  return messagesLeft > 0 ? { messagesLeft } : {};
}

function total({ waiting, delayed, running, failed }: MessageCounts): number {
  return waiting + delayed + running + failed;
}
