import { kindOf } from "../core/failure.ts";
import { text } from "../redis/bytes.ts";
import type { RedisStore } from "../redis/store.ts";
import type { AnyClient } from "./connection/supervisor.ts";

const answers = new WeakMap<AnyClient, boolean>();

/** Whether `checkForUpstash` has found that the client's server is Upstash. */
export function isUpstash(client: AnyClient): boolean {
  return answers.get(client) ?? false;
}

/** Asks once for each client. A server that does not show its INFO counts as Valkey. */
export async function checkForUpstash(client: AnyClient, send: RedisStore["send"]): Promise<void> {
  if (client.isCluster || answers.has(client)) return;
  const info = await send(["INFO", "server"]).then(text, (error) => {
    if (kindOf(error) !== "unsupported") throw error;
    return "";
  });
  answers.set(client, /^upstash_version:/m.test(info));
}
