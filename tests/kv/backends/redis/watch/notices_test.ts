// What idle watches and listeners cost, and what they still notice.
import assert from "node:assert/strict";
import { openKv, type RedisBulk, UpstashRedis, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { timing } from "../../../../../kv/backends/redis/timing.ts";
import { IMPATIENT, until } from "../../../../support/valkey.ts";
import { open } from "../clients.ts";

const NEVER = 3_600_000;
const NO_CHANNELS = "user deaf on nopass ~* resetchannels &kvkit:{heard}:* +@all";

function pollEvery(ms: number): Disposable {
  const usual = timing.poll;
  timing.poll = { valkey: ms, upstash: ms };
  return { [Symbol.dispose]: () => void (timing.poll = usual) };
}

/** Opens a database with watches of the keys 0 and up, and a listener. `seen` gets what they do. */
async function follow(client: RedisBulk, name: string, watches = 1) {
  const kv = await open(client, name);
  const seen: unknown[] = [];
  const loops = [kv.listenQueue((message) => void seen.push(message))];
  for (let key = 0; key < watches; key++) {
    loops.push((async () => {
      for await (const [{ value }] of kv.watch([[key]])) seen.push(value);
    })());
  }
  await until(() => seen.length === watches);
  seen.length = 0;
  return {
    kv,
    seen,
    async [Symbol.asyncDispose]() {
      await kv[Symbol.asyncDispose]();
      await Promise.all(loops);
    },
  };
}

async function assertNoticed({ kv, seen }: { kv: Deno.Kv; seen: unknown[] }, writer = kv) {
  const [value, message] = [crypto.randomUUID(), crypto.randomUUID()];
  await writer.set([0], value);
  await until(() => seen.includes(value));
  await writer.enqueue(message);
  await until(() => seen.includes(message));
}

async function subscribers(nodes: Pick<Valkey, "call">[]): Promise<string[]> {
  const lists = await Promise.all(
    nodes.map((node) => node.call("CLIENT", "LIST", "TYPE", "pubsub")),
  );
  return lists.join("").match(/ sub=\d+ psub=\d+/g)?.map((counts) => counts.trim()) ?? [];
}

for (const kind of ["Valkey", "cluster", "Upstash", "Upstash over TCP"]) {
  Deno.test(`${kind}: the databases of a client hear their notices on one connection`, async () => {
    using _poll = pollEvery(NEVER);
    await using own = new AsyncDisposableStack();
    const start = { Valkey: startValkey, cluster: startValkeyCluster }[kind] ?? startUpstash;
    const server = own.use(await start());
    const direct = "tcpUrl" in server ? own.use(new Valkey(server.tcpUrl)) : server.client;
    const nodes = () => direct instanceof Valkey.Cluster ? direct.nodes() : [direct as Valkey];
    const client = kind === "Upstash" ? server.client : direct;
    const isOnly = async (counts: string) => `${await subscribers(nodes())}` === counts;
    const hears = (channels: number) =>
      until(() => isOnly(kind === "Upstash" ? "sub=0 psub=1" : `sub=${channels} psub=0`));

    const tenants = [];
    for (const name of ["a*b", "a*c", "a,[", "z"]) {
      tenants.push(own.use(await follow(client, name, 3)));
    }
    await hears(8);
    for (const tenant of tenants) await assertNoticed(tenant);

    await tenants.pop()![Symbol.asyncDispose]();
    await hears(6);
    if (kind !== "Upstash") {
      await Promise.all(nodes().map((node) => node.call("CLIENT", "KILL", "TYPE", "pubsub")));
      await hears(6);
    }
    for (const tenant of tenants) await assertNoticed(tenant);
    for (const tenant of tenants) await tenant[Symbol.asyncDispose]();
    await until(() => isOnly(""));
  });
}

Deno.test("an idle database costs one command a poll, and a client's polls share a request", async () => {
  using _poll = pollEvery(30);
  await using upstash = await startUpstash();
  await using own = new AsyncDisposableStack();
  for (const name of ["a", "b", "c", "c"]) {
    const { kv } = own.use(await follow(upstash.client, name, 25));
    await kv.atomic().set([0], 0, { expireIn: NEVER }).enqueue("later", { delay: NEVER }).commit();
  }
  const requests: string[] = [];
  upstash.fault = ({ commands }) =>
    void requests.push(commands.map((words) => `${words[0]} ${words[1]}`).join());
  const toAll = (command: string, key: string) =>
    ["a", "b", "c"].map((name) => `${command} kvkit:{${name}}:${key}`).join();
  const polls = [toAll("HMGET", "meta"), toAll("ZCARD", "index")];
  await until(() =>
    requests.length >= 12 && requests.slice(-12).every((each) => polls.includes(each))
  );
});

Deno.test("on Upstash, the poll finds a delete that could not raise the version", async () => {
  using _poll = pollEvery(20);
  await using upstash = await startUpstash();
  await using follower = await follow(upstash.client, "default");
  await assertNoticed(follower);
  await using _full = await upstash.fill(["kvkit:{default}:meta"]);
  // Its notices go to a channel that nobody hears.
  const mute: typeof fetch = (url, init) =>
    fetch(url, { ...init, body: String(init!.body).replace("}:changed", "}:unheard") });
  const auth = { type: "BEARER", token: upstash.token } as const;
  await using writer = await open(new UpstashRedis({ baseURL: upstash.url, auth, fetch: mute }));
  let polls = 0;
  upstash.fault = ({ commands }) => {
    polls += Number(commands[0][0] === "ZCARD");
  };
  await until(() => polls >= 3);
  await writer.delete([0]);
  await until(() => follower.seen.at(-1) === null);
});

Deno.test("the poll finds what no notice told of, and a denied channel costs no other", async () => {
  await using server = await startValkey({ config: [NO_CHANNELS] });
  await using deaf = new Valkey(server.port, { username: "deaf", password: "any" });
  {
    using _poll = pollEvery(NEVER);
    await using _denied = await follow(deaf, "denied");
    await using heard = await follow(deaf, "heard");
    await assertNoticed(heard);
  }
  using _poll = pollEvery(20);
  await using follower = await follow(server.client, "silent");
  await using writer = await open(deaf, "silent");
  for (let round = 0; round < 3; round++) await assertNoticed(follower, writer);
  await writer.delete([0]);
  await until(() => follower.seen.at(-1) === null);
});

Deno.test("an entry expires and a message falls due by the server's clock, with no poll", async () => {
  using _poll = pollEvery(NEVER);
  await using server = await startValkey();
  const { now } = Date;
  using _clock = { [Symbol.dispose]: () => void (Date.now = now) };
  Date.now = () => now() - NEVER;
  await using follower = await follow(server.client, "default");
  await follower.kv.set([0], "lasting");
  await until(() => follower.seen.includes("lasting"));
  await follower.kv.atomic().set([0], "brief", { expireIn: 200 }).enqueue("due", { delay: 200 })
    .commit();
  await until(() => follower.seen.includes(null) && follower.seen.includes("due"));
});

Deno.test("an outage of idle watches goes to onError once, and they go on after it", async () => {
  using _poll = pollEvery(20);
  await using server = await startValkey();
  await using client = new Valkey(server.port, IMPATIENT);
  const errors: unknown[] = [];
  using kv = await openKv(client, { onError: (error) => errors.push(error) });
  const watches = [0, 1].map((key) => kv.watch([[key]]).getReader());
  for (const watch of watches) await watch.read();
  await server.client.replicaof("127.0.0.1", server.port);
  await server.client.config("SET", "replica-serve-stale-data", "no");
  await until(() => errors.length > 0);
  await server.client.replicaof("NO", "ONE");
  await kv.set([1], "after");
  assert.equal((await watches[1].read()).value?.[0].value, "after");
  assert.equal(errors.length, 1);
  for (const watch of watches) await watch.cancel();
});
