import { openKv, type RedisBulk, UpstashRedis, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { startFaultProxy } from "../../../support/fault_proxy.ts";

export interface Server {
  client: RedisBulk;
  /** Runs a command, on a cluster at the node of its key. */
  call(...words: string[]): Promise<unknown>;
  /** Opens a database that no other step has. */
  open(name?: string): Promise<Deno.Kv & AsyncDisposable>;
}

export function open(client: RedisBulk, name?: string) {
  return openKv(client, { name }) as Promise<Deno.Kv & AsyncDisposable>;
}

/** Declares a test for each of the three clients, with a step for each case. */
export function onEveryClient(cases: Record<string, (server: Server) => Promise<void>>) {
  const starters = { Valkey: startValkey, cluster: startValkeyCluster, Upstash: startUpstash };
  for (const [kind, start] of Object.entries(starters)) {
    Deno.test(kind, async (t) => {
      await using fixture = await start();
      const { client } = fixture;
      const server: Server = {
        client,
        call: (name, ...args) =>
          client instanceof UpstashRedis
            ? client.execute([name, ...args])
            : client.call(name, ...args),
        open: (name = crypto.randomUUID()) => open(client, name),
      };
      for (const [name, check] of Object.entries(cases)) await t.step(name, () => check(server));
    });
  }
}

/** A store behind the fault proxy, and one on the same database that is not. */
export async function behindProxy(kind: "Valkey" | "Upstash") {
  const own = new AsyncDisposableStack();
  const server = own.use(kind === "Valkey" ? await startValkey() : await startUpstash());
  const proxy = own.use(await startFaultProxy(Number(new URL(server.url).port)));
  const client = "token" in server
    ? new UpstashRedis({
      baseURL: `http://127.0.0.1:${proxy.port}`,
      auth: { type: "BEARER", token: server.token },
    })
    : own.use(new Valkey(proxy.port, { retryStrategy: () => 5, maxRetriesPerRequest: 3 }));
  const [kv, direct] = [own.use(await open(client)), own.use(await open(server.client))];
  return { kv, direct, proxy, [Symbol.asyncDispose]: () => own.disposeAsync() };
}
