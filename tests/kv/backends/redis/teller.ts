// Moves money between accounts until its input ends, and prints what it was told of each transfer.
import { setTimeout as delay } from "node:timers/promises";
import { KvStoreError, openKv } from "@scope/kvkit";
import { seeded } from "../../../support/seeded.ts";

export interface Report {
  /** By the id of each transfer that was sent. */
  outcomes: Record<string, "acknowledged" | "refused" | "unknown">;
  /** Those that are neither a lost connection nor an unknown outcome. */
  errors: string[];
}

const [address, teller, seed] = Deno.args;
const draw = seeded(`${seed} ${teller}`);
const report: Report = { outcomes: {}, errors: [] };
using kv = await openKv(address, { onError: (error) => report.errors.push(String(error)) });
let transfers = 0;
let isOpen = true;

async function transfer(id: string): Promise<boolean> {
  const atomic = kv.atomic().sum(["applied", id], 1n).sum(["transfers", teller], 1n);
  // A check would hide a commit that is applied twice, so some have none.
  if (draw(3) > 0) {
    const [first, amount] = [draw(8), 1 + draw(7)];
    const [from, to] = await kv.getMany<[number, number]>(
      [["account", first], ["account", (first + amount) % 8]],
    );
    atomic.check(from, to).set(from.key, from.value! - amount).set(to.key, to.value! + amount);
  }
  try {
    return (await atomic.commit()).ok;
  } catch (error) {
    if ((error as KvStoreError).outcomeUnknown) report.outcomes[id] = "unknown";
    throw error;
  }
}

async function work() {
  while (isOpen) {
    const id = `${teller}-${transfers++}`;
    report.outcomes[id] = "refused";
    try {
      if (await transfer(id)) report.outcomes[id] = "acknowledged";
    } catch (error) {
      const isExpected = error instanceof KvStoreError
        ? error.outcomeUnknown
        : "outcomeUnknown" in (error as Error);
      if (!isExpected) report.errors.push(String(error));
      await delay(20);
    }
    await delay(draw(20));
  }
}

const working = Promise.all([work(), work(), work()]);
await new Response(Deno.stdin.readable).text();
isOpen = false;
await working;
console.log(JSON.stringify(report));
