import { queueWorkers } from "../../kv/database/handles.ts";
import { MESSAGE_STATES } from "../../kv/database/queue.ts";
import { listMessages, type MessageState, type QueueMessage } from "../../kv/mod.ts";
import { Problem } from "../problem.ts";
import { inTime, type Visit } from "../visit.ts";

const AT_ONCE = 51;

export const NO_QUEUE = "Messages can be seen in a file or on a server that kvkit's openKv has " +
  "opened. A remote store, and a handle from Deno.openKv, do not show theirs.";

export function hasQueue({ kv }: Visit): boolean {
  return queueWorkers.has(kv);
}

export function stateOf(visit: Visit): MessageState | undefined {
  const text = visit.text("state");
  const state = MESSAGE_STATES.find((state) => state === text);
  if (state === text) return state;
  throw new Problem(400, `A message's state is one of ${MESSAGE_STATES.join(", ")}.`);
}

/** The messages of the visit's state in batches, each under the timeout. */
export async function* messageBatches(visit: Visit): AsyncGenerator<QueueMessage[], void> {
  const messages = listMessages({ kv: visit.kv, state: stateOf(visit) });
  let isSilent = false;
  async function nextBatch(): Promise<QueueMessage[]> {
    const batch: QueueMessage[] = [];
    isSilent = true;
    for (let next; batch.length < AT_ONCE && !(next = await messages.next()).done;) {
      batch.push(next.value);
    }
    isSilent = false;
    return batch;
  }
  try {
    for (let batch; (batch = await inTime(nextBatch)).length > 0;) yield batch;
  } finally {
    const closing = messages.return().catch(() => {});
    if (!isSilent) await closing;
  }
}
