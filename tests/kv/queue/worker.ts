// A worker process. It prints each job that it has run, and stops cleanly on SIGTERM.
import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { openKv, stopListening, Valkey } from "@scope/kvkit";
import { timing } from "../../../kv/backends/redis/timing.ts";

const [port, lease] = Deno.args.map(Number);
timing.lease = lease;
await using client = new Valkey(port);
await using kv = await openKv(client, { queueConcurrency: 10, onError() {} });
Deno.addSignalListener("SIGTERM", () => stopListening({ kv }));
const listening = kv.listenQueue(async (job: string) => {
  await sleep(job === "poison" ? 5 : 30);
  writeSync(1, `${job}\n`);
  if (job === "poison") Deno.kill(Deno.pid, "SIGKILL");
  if (job.startsWith("bad")) throw new Error("no luck");
});
writeSync(1, "ready\n");
await listening;
