// Adds each order in a stream to its customer's total, exactly once, through crashes of the worker
// and restarts of the server. The server must be persistent (appendfsync always).
//
//   VALKEY_URL=valkey://localhost deno run --allow-net --allow-env examples/stream_worker.ts
//   valkey-cli xadd orders '*' customer c1 cents 250
import { setTimeout as delay } from "node:timers/promises";
import { ConnectionError, Valkey } from "@scope/kvkit/valkey";

// The effect and the cursor are saved in one step, and only from the cursor that the worker read.
// So a write of unknown outcome, or a second worker, cannot apply an entry again.
const APPLY = `
  local previous, id, customer, cents = unpack(ARGV)
  if (redis.call("get", KEYS[1]) or "0") ~= previous then return 0 end
  local reply = redis.pcall("hincrby", KEYS[2], customer, cents)
  if type(reply) == "table" then redis.call("rpush", KEYS[3], id) end
  redis.call("set", KEYS[1], id)
  return 1`;
const KEYS = ["orders:cursor", "orders:totals", "orders:rejected"];

/** Works until `signal` aborts. */
export async function runWorker(valkey: Valkey, signal?: AbortSignal): Promise<void> {
  while (!signal?.aborted) {
    try {
      let cursor = await valkey.get("orders:cursor") ?? "0";
      for await (const { id, fields } of valkey.readStream("orders", { after: cursor, signal })) {
        const { customer = "", cents = "" } = fields;
        if (!await valkey.eval(APPLY, KEYS.length, ...KEYS, cursor, id, customer, cents)) break;
        cursor = id;
      }
    } catch (error) {
      // Whether or not the last write ran, the saved cursor says where to go on.
      if (!(error instanceof ConnectionError)) throw error;
      console.error(error.message);
      await delay(100);
    }
  }
}

if (import.meta.main) {
  const stop = new AbortController();
  Deno.addSignalListener("SIGINT", () => stop.abort());
  await using valkey = Valkey.fromEnv();
  await runWorker(valkey, stop.signal);
}
