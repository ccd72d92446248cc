import {
  countMessages,
  listMessages,
  type MessageCounts,
  openKv,
  type OpenKvOptions,
  type QueueMessage,
} from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { tempDir } from "../../support/run_deno.ts";
import { until } from "../../support/valkey.ts";

const STARTERS = { Valkey: startValkey, cluster: startValkeyCluster, Upstash: startUpstash };

export interface Stores {
  /** Each handle on ":memory:" is a database of its own. */
  hasOneHandle: boolean;
  /** What reached `onError`. */
  errors: unknown[];
  /** A handle on this step's own database, which is closed after the step. */
  open(options?: OpenKvOptions): Promise<Deno.Kv>;
}

type Cases = Record<string, (stores: Stores) => Promise<void>>;

/** Declares a test for memory, a file and each kind of server, with a step for each case. */
export function onEveryStore(cases: Cases, withSeveralHandles: Cases = {}): void {
  for (const kind of ["memory", "file", "Valkey", "cluster", "Upstash"] as const) {
    Deno.test(kind, async (t) => {
      await using place =
        await (kind === "file" || kind === "memory" ? tempDir() : STARTERS[kind]());
      const source = "client" in place
        ? place.client
        : kind === "file"
        ? `${place.path}/app.db`
        : ":memory:";
      for (
        const [title, check] of Object.entries({
          ...cases,
          ...kind !== "memory" && withSeveralHandles,
        })
      ) {
        await t.step(title, async () => {
          await using handles = new AsyncDisposableStack();
          const errors: unknown[] = [];
          const shared = { name: crypto.randomUUID(), onError: errors.push.bind(errors) };
          const open = async (options?: OpenKvOptions) =>
            handles.use(await openKv(source, { ...shared, ...options }));
          await check({ hasOneHandle: kind === "memory", errors, open });
        });
      }
    });
  }
}

export const range = (length: number): number[] => Array.from({ length }, (_, i) => i);

export const counts = (some: Partial<MessageCounts> = {}): MessageCounts => (
  { waiting: 0, delayed: 0, running: 0, failed: 0, ...some }
);

export async function untilCounts(kv: Deno.Kv, some?: Partial<MessageCounts>): Promise<void> {
  const expected = JSON.stringify(counts(some));
  await until(async () => JSON.stringify(await countMessages({ kv })) === expected);
}

export function messagesOf(kv: Deno.Kv, state?: QueueMessage["state"]): Promise<QueueMessage[]> {
  return Array.fromAsync(listMessages({ kv, state }));
}

/** In commits of 1,000, whose messages share a due time. */
export async function enqueueAll(
  kv: Deno.Kv,
  values: unknown[],
  options?: Parameters<Deno.Kv["enqueue"]>[1],
): Promise<void> {
  for (let at = 0; at < values.length; at += 1000) {
    const atomic = kv.atomic();
    for (const value of values.slice(at, at + 1000)) atomic.enqueue(value, options);
    await atomic.commit();
  }
}
