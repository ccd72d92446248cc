// Callers that race for one key all get their turn.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { Valkey } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { startFaultProxy } from "../../../../support/fault_proxy.ts";
import { onEveryClient, open } from "../clients.ts";

/** Races a caller on each handle until all have won `wins` times, or have tried far more often. */
async function race(handles: Deno.Kv[], wins: number): Promise<number[]> {
  await handles[0].set(["n"], 0);
  const won = handles.map(() => 0);
  const tries = handles.map(() => 0);
  await Promise.all(handles.map(async (kv, caller) => {
    while (Math.min(...won) < wins && Math.min(...tries) < 20 * wins * handles.length) {
      const entry = await kv.get<number>(["n"]);
      const { ok } = await kv.atomic().check(entry).set(["n"], entry.value! + 1).commit();
      tries[caller]++;
      if (ok) won[caller]++;
    }
  }));
  assert.equal((await handles[0].get(["n"])).value, won.reduce((a, b) => a + b));
  return won;
}

onEveryClient({
  async "the callers of one handle win in turn"({ open }) {
    await using kv = await open();
    const won = await race(Array(25).fill(kv), 3);
    assert(Math.min(...won) >= 3 && Math.max(...won) <= 6, `${won}`);
  },
});

Deno.test("callers that are far from the server win too", async () => {
  await using server = await startValkey();
  await using proxy = await startFaultProxy(server.port);
  proxy.replies = (chunk, link) => delay(5).then(() => link.forward(chunk));
  await using client = new Valkey(proxy.port);
  await using near = await open(server.client);
  await using alsoNear = await open(server.client);
  await using far = await open(client);
  const won = await race([near, near, alsoNear, far, far], 4);
  assert(Math.min(...won) >= 4, `${won}`);
});
