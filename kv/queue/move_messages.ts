import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions, MultiCounts } from "../../core/bulk/types.ts";
import { unlessAborted } from "../../core/unless_aborted.ts";
import type { KvOperation } from "../bulk/options.ts";
import type { MessageCounts, MovableQueue, StoredMessage } from "../database/queue.ts";
import { findWorkers, workersOf } from "../database/workers_of.ts";

export interface MoveOptions {
  /** Also deletes the messages of an earlier move that the source no longer has. */
  mirror?: boolean;
  /** Counts the source's messages, and changes nothing. */
  dryRun?: boolean;
}

/** Throws now for what `moveMessages` would refuse once the entries had been copied. */
export function checkMove(from: Deno.Kv, to: Deno.Kv, { dryRun }: MoveOptions): void {
  movableQueue(from);
  if (!dryRun) movableQueue(to);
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
): Promise<Pick<MultiCounts, "messages" | "messagesLeft">> {
  const source = movableQueue(from);
  if (dryRun) return { messages: total(await operation.request(() => source.count())) };
  const destination = movableQueue(to);

  // This is any number of requests, so the timeout of one does not fit it.
  await unlessAborted(deleteHandled(source, destination, mirror), operation.stopped);

  const pages = source.list()[Symbol.asyncIterator]();
  const receive = destination.receiver();
  let [messages, messagesLeft] = [0, 0];
  try {
    for (let page: StoredMessage[]; (page = (await operation.request(() => pages.next())).value);) {
      const { added, refused } = await operation.request(() => receive(page));
      messages += added;
      messagesLeft += refused;
    }
  } finally {
    // After a timeout it waits for the page that is overdue.
    pages.return?.().catch(() => {});
  }
  return { messages, ...messagesLeft > 0 && { messagesLeft } };
}

/** On the way back, the old store still has the messages that the new one has since handled. */
async function deleteHandled(
  source: MovableQueue,
  destination: MovableQueue,
  mirror = false,
): Promise<void> {
  const moved = new Set(
    (await source.received()).concat(mirror ? await destination.received() : []),
  );
  if (moved.size > 0) await destination.delete(await source.missing([...moved]));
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

function movableQueue(kv: Deno.Kv): MovableQueue {
  const { queue } = workersOf(kv);
  if ("receiver" in queue) return queue as MovableQueue;
  throw new TypeError("Messages move only among files and databases on Valkey or Upstash");
}
