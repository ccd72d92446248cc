import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createAdapter, createShardedAdapter } from "@socket.io/redis-adapter";
import { Server } from "socket.io";
import { io } from "socket.io-client";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Valkey, type ValkeyClient } from "../../valkey/mod.ts";
import { pass, swallow } from "../support/fault_proxy.ts";
import { startProxied, until } from "../support/valkey.ts";

/** A socket.io server on two clients of its own, with one browser that notes the news it gets. */
async function startNode(
  connect: () => ValkeyClient,
  adapt: typeof createAdapter | typeof createShardedAdapter,
) {
  const errors: Error[] = [];
  const [publisher, subscriber] = [connect(), connect()];
  for (const client of [publisher, subscriber]) {
    client.on("error", (error: Error) => errors.push(error));
  }
  const http = createServer();
  const server = new Server(http, { adapter: adapt(publisher, subscriber) });
  server.on("connection", (socket) => socket.join("room"));
  await once(http.listen(0, "127.0.0.1"), "listening");
  const { port } = http.address() as AddressInfo;
  const browser = io(`http://127.0.0.1:${port}`, {
    transports: ["websocket"],
    reconnection: false,
  });
  const news: unknown[] = [];
  browser.on("news", (item) => news.push(item));
  await until(() => browser.connected);
  return {
    server,
    news,
    errors,
    async [Symbol.asyncDispose]() {
      browser.disconnect();
      await until(() => server.engine.clientsCount === 0);
      await server.close();
      await Promise.all([publisher, subscriber].map((client) => client[Symbol.asyncDispose]()));
    },
  };
}

type Node = Awaited<ReturnType<typeof startNode>>;

/** Pub/sub keeps nothing for a subscriber that is away, so this repeats until it is heard. */
function broadcast(from: Node, to: Node, item: string): Promise<void> {
  return until(() => {
    from.server.to("room").emit("news", item);
    return to.news.includes(item);
  });
}

Deno.test("@socket.io/redis-adapter broadcasts, and outlives a restart of the server", async () => {
  await using setup = await startProxied({ retryStrategy: () => 5 });
  const { proxy } = setup;
  await using a = await startNode(() => setup.valkey.duplicate(), createAdapter);
  await using b = await startNode(() => setup.valkey.duplicate(), createAdapter);
  await broadcast(a, b, "first");
  await broadcast(b, a, "second");
  a.server.emit("news", new Uint8Array([255, 0]));
  await until(() => b.news.at(-1) instanceof Uint8Array);
  assert.equal((await a.server.fetchSockets()).length, 2);

  // The adapter does not await its PUBLISH, and Deno fails a test on an unhandled rejection.
  const published = new Promise((resolve) => proxy.requests = resolve);
  proxy.replies = swallow;
  a.server.emit("news", "cut off");
  await published;
  await setup.server.stop();
  proxy.requests = proxy.replies = pass;
  await until(() => a.errors.length > 0);
  await setup.server.restart();
  await broadcast(a, b, "after the restart");
  await broadcast(b, a, "and back");
});

Deno.test("@socket.io/redis-adapter's sharded adapter runs on a cluster, through a drop", async () => {
  await using servers = await startValkeyCluster();
  const connect = () => new Valkey.Cluster(servers.nodes);
  await using a = await startNode(connect, createShardedAdapter);
  await using b = await startNode(connect, createShardedAdapter);
  await broadcast(a, b, "first");
  for (const { url } of servers.servers) {
    await using admin = new Valkey(url);
    await admin.call("client", "KILL", "TYPE", "pubsub");
  }
  await broadcast(b, a, "after the drop");
});
