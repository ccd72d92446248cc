import assert from "node:assert/strict";
import { openKv } from "@scope/kvkit";
import { multiSet } from "@scope/kvkit/kv";
import { listed, numbered } from "../../../support/kv.ts";
import { finished, spawnDeno } from "../../../support/run_deno.ts";
import { until } from "../../../support/valkey.ts";
import type { Report } from "./teller.ts";

export const SEED = Deno.env.get("KVKIT_LIVE_SEED") ?? "1";
const TELLERS = ["a", "b", "c"];

/**
 * Runs transfers from several processes through `work`, which gets a function that waits until each
 * process has made some more. Then it holds what they were told against what the database has.
 */
export async function bank(
  { tellers: tellersAddress, auditor = tellersAddress }: { tellers: string; auditor?: string },
  work: (advance: () => Promise<void>) => Promise<void>,
): Promise<{ unknown: number; errors: string[] }> {
  using kv = await openKv(auditor);
  await multiSet(numbered(8, "account", () => 1000), { kv });
  const children = TELLERS.map((teller) =>
    spawnDeno(["run", "-A", "tests/kv/backends/redis/teller.ts", tellersAddress, teller, SEED])
  );

  /** How many transfers each teller has made, or undefined in an outage. */
  async function audit(): Promise<number[] | undefined> {
    const accounts = numbered(8, "account").map(([key]) => key);
    const [balances, counts] = await Promise.all([
      kv.getMany(accounts),
      kv.getMany(TELLERS.map((teller) => ["transfers", teller])),
    ]).catch((error) => error.name === "KvStoreError" ? Promise.reject(error) : []);
    if (!balances) return;
    assert.equal(balances.reduce((sum, { value }) => sum + Number(value), 0), 8000);
    return counts.map(({ value }) => Number(value));
  }
  async function advance(): Promise<void> {
    let before: number[] | undefined;
    await until(async () => {
      const counts = await audit();
      before ??= counts;
      // More than can be pending at once, so some were acknowledged.
      return counts?.every((count, index) => count > before![index] + 8);
    });
  }

  let results;
  try {
    await advance();
    await work(advance);
    await advance();
  } finally {
    results = await Promise.all(children.map((child) => finished(child)));
  }
  const applied = new Map(
    (await listed(kv, { prefix: ["applied"] })).map(([[, id], times]) => [id, Number(times)]),
  );
  const wrong: string[] = [];
  const errors = new Set<string>();
  let unknown = 0;
  for (const { code, stdout, stderr } of results) {
    assert.equal(code, 0, stderr);
    const report: Report = JSON.parse(stdout);
    for (const error of report.errors) errors.add(error);
    for (const [id, outcome] of Object.entries(report.outcomes)) {
      const times = applied.get(id) ?? 0;
      if (outcome === "unknown") unknown++;
      if (outcome === "unknown" ? times > 1 : times !== Number(outcome === "acknowledged")) {
        wrong.push(`${id} was ${outcome}, and applied ${times} times`);
      }
    }
  }
  assert.deepEqual(wrong.slice(0, 5), [], `${wrong.length} are wrong, such as: ${wrong[0]}`);
  return { unknown, errors: [...errors] };
}
