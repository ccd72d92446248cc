import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import type { EventEmitter } from "node:events";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { type Cluster, ConnectionError, Valkey, type ValkeyOptions } from "../../valkey/mod.ts";
import { drop, onlyOnce, startFaultProxy } from "./fault_proxy.ts";

/** Reconnects at once, and gives up on a dead port after a few tries. */
export const IMPATIENT = { retryStrategy: () => 5, maxRetriesPerRequest: 2 };

/** Waits until `holds` does. */
export async function until(holds: () => unknown): Promise<void> {
  const deadline = Date.now() + 60_000;
  while (!await holds()) {
    assert.ok(Date.now() < deadline, `never true: ${holds}`);
    await delay(5);
  }
}

/** Like `once` of node:events, but an `error` event is no failure. */
export function next(emitter: EventEmitter, event: string): Promise<unknown> {
  return new Promise((resolve) => emitter.once(event, resolve));
}

/** The error that `promise` must reject with. */
export function failure(promise: Promise<unknown>): Promise<ConnectionError> {
  return promise.then(
    (value) => assert.fail(`expected a rejection, got ${Deno.inspect(value)}`),
    (error) => error,
  );
}

export function blockedClients(admin: Valkey, count: number): Promise<void> {
  return until(async () => (await admin.info("clients")).includes(`blocked_clients:${count}\r`));
}

export function connectedClients(admin: Valkey, count: number): Promise<void> {
  return until(async () => (await admin.info("clients")).includes(`connected_clients:${count}\r`));
}

/** A process that another test is starting holds a closed port between its fork and its exec. */
export async function stopFully(proxy: { port: number; stop(): Promise<void> }): Promise<void> {
  await proxy.stop();
  await until(() => isFree(proxy.port));
}

function isFree(port: number): boolean {
  try {
    Deno.listen({ hostname: "127.0.0.1", port }).close();
    return true;
  } catch (error) {
    if (error instanceof Deno.errors.AddrInUse) return false;
    throw error;
  }
}

/** A server, a direct client `admin`, and a connected client `valkey` behind a fault proxy. */
export async function startProxied(options: ValkeyOptions = {}) {
  const stack = new AsyncDisposableStack();
  const server = stack.use(await startValkey());
  const proxy = stack.use(await startFaultProxy(server.port));
  const valkey = stack.use(new Valkey(proxy.port, "127.0.0.1", options));
  await next(valkey, "ready");
  return {
    server,
    proxy,
    valkey,
    admin: server.client,
    /** Lets the next commands run, and cuts the connection in place of their reply. */
    loseNextReply: () => void (proxy.replies = onlyOnce(drop)),
    /** Cuts the connection, and keeps the port dead until `proxy.start()`. */
    goOffline: () => Promise.all([next(valkey, "close"), stopFully(proxy)]),
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

/** The client of the master that holds `key`. */
export async function masterOf(cluster: Cluster, key: string): Promise<Valkey> {
  const [address] = cluster.slots[await cluster.cluster("KEYSLOT", key)];
  return cluster.nodes("master").find(({ options }) => address.endsWith(`:${options.port}`))!;
}

/**
 * Increments each of `keys` from two callers, without pause, and keeps count of what they were told.
 * `increment` may give false for a write that was answered but is not known to be durable.
 */
export function startCounters(keys: string[], increment: (key: string) => Promise<unknown>) {
  const tallies = keys.map((key) => ({ key, acknowledged: 0, unknown: 0 }));
  const unexpected: unknown[] = [];
  let running = true;
  const callers = [...tallies, ...tallies].map(async (tally) => {
    while (running) {
      try {
        if (await increment(tally.key) === false) tally.unknown++;
        else tally.acknowledged++;
      } catch (error) {
        if (!(error instanceof ConnectionError)) return unexpected.push(error);
        if (error.outcomeUnknown) tally.unknown++;
      }
    }
  });
  const stop = async () => {
    running = false;
    await Promise.all(callers);
  };
  return {
    tallies,
    /** Waits until every counter has had twenty more increments acknowledged. */
    async advance() {
      const goals = tallies.map(({ acknowledged }) => acknowledged + 20);
      await until(() => {
        assert.deepEqual(unexpected, []);
        return tallies.every(({ acknowledged }, index) => acknowledged >= goals[index]);
      });
    },
    /** Stops, and checks that no increment was lost or repeated. */
    async verify(reader: Valkey | Cluster) {
      await stop();
      assert.deepEqual(unexpected, []);
      for (const { key, acknowledged, unknown } of tallies) {
        const value = Number(await reader.get(key));
        assert.ok(
          value >= acknowledged && value <= acknowledged + unknown,
          `${key} is ${value} after ${acknowledged} acknowledged and ${unknown} unknown`,
        );
      }
    },
    [Symbol.asyncDispose]: stop,
  };
}

/** Increments `key`, and tells whether a replica has it. WAIT must share the write's connection. */
export async function incrementDurably(client: Valkey | Cluster, key: string): Promise<boolean> {
  const [[error], [, replicas]] = (await client.pipeline().incr(key).wait(1, 20).exec())!;
  if (error) throw error;
  return replicas === 1;
}
