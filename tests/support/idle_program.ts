// Uses the store at an address, waits for stdin to end, and starts a task that it does not await.
import { openKv } from "../../kv/open_kv.ts";

const [address, task] = Deno.args;
const kv = await openKv(address);
await kv.set(["key"], "stored", { expireIn: 3_600_000 });
const watcher = kv.watch([["key"]]).getReader();
await watcher.read();
await watcher.cancel();
console.log("ready");
await new Response(Deno.stdin.readable).text();

const tasks: Record<string, () => Promise<void> | void> = {
  idle() {},
  get: async () => console.log((await kv.get(["key"])).value),
  set: () => kv.set(["key"], "lost").then(() => {}, () => console.log("failed")),
  async watch() {
    for await (const [{ value }] of kv.watch([["watched"]])) {
      if (value) return console.log(value);
    }
  },
  listen: () =>
    kv.listenQueue((message) => {
      console.log(message);
      kv.close();
    }),
};
tasks[task]();
