import { type RedisBulk, Valkey, type ValkeyClient } from "@scope/kvkit/valkey";
import { startValkey } from "@scope/kvkit/fixtures";
import { BYTES } from "../support/redis_data.ts";
import { startFaultProxy } from "../support/fault_proxy.ts";

export const items = (length: number, size = 1): string[] =>
  Array.from({ length }, (_, i) => `${i}`.padEnd(size));

export function backupOf(
  client: RedisBulk,
  ...how: Parameters<RedisBulk["exportEntries"]>
): Promise<string> {
  return new Response(client.exportEntries(...how)).text();
}

/** How often the server has run each command, in scripts too. */
export async function callsOf(client: Valkey, ...commands: string[]): Promise<number[]> {
  const stats = await client.info("commandstats");
  return commands.map((name) =>
    Number(new RegExp(`cmdstat_${name}:calls=(\\d+)`).exec(stats)?.[1] ?? 0)
  );
}

/** The stream "jobs", in which two consumers hold entries, some of them deleted since. */
export async function fillWithPendingEntries(client: ValkeyClient): Promise<void> {
  for (let i = 1; i <= 12; i++) await client.xadd("jobs", `${i}-0`, i === 5 ? BYTES : "f", BYTES);
  await client.xgroup("CREATE", "jobs", "workers", "0");
  await client.xreadgroup("GROUP", "workers", "ada", "COUNT", 4, "STREAMS", "jobs", ">");
  await client.xreadgroup("GROUP", "workers", "grace", "STREAMS", "jobs", ">");
  await client.xclaim("jobs", "workers", "grace", 0, "2-0");
  await client.xack("jobs", "workers", "3-0");
  await client.xdel("jobs", "1-0", "9-0", "12-0");
}

/** The id, consumer and count of deliveries of each pending entry in "jobs". */
export async function pendingOf(client: ValkeyClient): Promise<unknown[]> {
  const entries = await client.xpending("jobs", "workers", "-", "+", 100) as unknown[][];
  return entries.map(([id, consumer, , deliveries]) => [id, consumer, deliveries]);
}

/** A server with its own `admin`, and a `client` that has only `rights`, behind a fault proxy. */
export async function startLimited(rights = "", config: string[] = []) {
  const own = new AsyncDisposableStack();
  const server = own.use(
    await startValkey({ config: [`user app on >pw ~* +@all ${rights}`, ...config] }),
  );
  const proxy = own.use(await startFaultProxy(server.port));
  const client = own.use(new Valkey({ port: proxy.port, username: "app", password: "pw" }));
  const { client: admin, port } = server;
  return { admin, port, client, proxy, [Symbol.asyncDispose]: () => own.disposeAsync() };
}
