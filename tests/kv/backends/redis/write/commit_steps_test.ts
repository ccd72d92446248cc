import assert from "node:assert/strict";
import { listed } from "../../../../support/kv.ts";
import { seeded } from "../../../../support/seeded.ts";
import { onEveryClient } from "../clients.ts";

/** Commits of one tick that set keys if they are missing, some twice, between plain deletes. */
async function insertAtRandom(kv: Deno.Kv) {
  const random = seeded(26);
  const outcomes = [];
  for (let round = 0; round < 60; round++) {
    const commits = Array.from({ length: 1 + random(4) }, (_, n) => {
      const keys = Array.from({ length: 1 + random(3) }, () => ["k", random(8)]);
      const atomic = kv.atomic();
      if (random(3) === 0) return keys.reduce((all, key) => all.delete(key), atomic);
      for (const key of keys) atomic.check({ key, versionstamp: null });
      keys.forEach((key, at) => atomic.set(key, [round, n, at]));
      return atomic;
    });
    const results = await Promise.all(commits.map((atomic) => atomic.commit()));
    outcomes.push([results.map(({ ok }) => ok), await listed(kv)]);
  }
  return outcomes;
}

onEveryClient({
  async "sets of missing keys give the results of Deno's own store"({ open }) {
    using own = await Deno.openKv(":memory:");
    using kv = await open();
    assert.deepEqual(await insertAtRandom(kv), await insertAtRandom(own));
  },
});
