import type { Backend } from "../../database/backend.ts";
import { asSnapshot, type Snapshot, type SnapshotOptions } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";

/**
 * Takes a snapshot, whose `verify` and disposal are also under the timeout of `operation`. Where a
 * store has none, each read sees the store as it then is.
 */
export async function snapshotOf(
  store: Backend,
  operation: KvOperation,
  options?: SnapshotOptions,
): Promise<Snapshot> {
  if (!store.snapshot) return asSnapshot(store);
  let taking: Promise<Snapshot> | undefined;
  const snapshot = await whenUnlocked(operation, () => taking = store.snapshot!(options))
    .catch((error) => {
      taking?.then((late) => late[Symbol.asyncDispose]()).catch(() => {});
      throw error;
    });
  const verify = snapshot.verify.bind(snapshot);
  const dispose = snapshot[Symbol.asyncDispose].bind(snapshot);
  snapshot.verify = () => operation.request(verify);
  snapshot[Symbol.asyncDispose] = () => {
    // It must begin even if the store has gone silent, or the snapshot's timers would stay.
    const disposing = Promise.resolve(dispose()).catch(() => {});
    return operation.cleanUp(() => disposing);
  };
  return snapshot;
}
