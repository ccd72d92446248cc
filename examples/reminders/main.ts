// Reminders on Deno Deploy, which stops an app that gets no requests. A listener would sleep through
// them, so a cron job handles what has fallen due. Set UPSTASH_REDIS_REST_URL and
// UPSTASH_REDIS_REST_TOKEN, then:
//   deno run --unstable-cron --allow-net --allow-env examples/reminders/main.ts
//   curl 'localhost:8000/ada?seconds=30' -d 'Water the plants'
//   curl localhost:8000/ada
import { openKv, stopListening } from "@scope/kvkit/kv";
import { UpstashRedis } from "@scope/kvkit/upstash";
import { deliverReminders, remindersApi } from "./app.ts";

// The job also runs for each git branch, and must not take production's reminders there.
const timeline = Deno.env.get("DENO_TIMELINE") ?? "production";
const name = timeline === "production" ? "default" : timeline;
const kv = await openKv(UpstashRedis.fromEnv(), { name });

// Deno Deploy finds only the jobs that are registered at the top level, before the server starts.
Deno.cron("deliver reminders", "* * * * *", async () => void await deliverReminders(kv));
const server = Deno.serve(remindersApi(kv));

// Deno Deploy ends the app 5 seconds after this signal.
Deno.addSignalListener("SIGINT", async () => {
  await Promise.all([server.shutdown(), stopListening({ kv, timeout: 3 })]);
  Deno.exit();
});
