import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Limiter } from "../../core/limiter.ts";

Deno.test("work starts in order and within the limits, whatever fails", async () => {
  const job = fc.record({ weight: fc.nat(14), turns: fc.nat(9), end: fc.nat(2) });
  await fc.assert(
    fc.asyncProperty(fc.array(job, { maxLength: 40 }), async (jobs) => {
      const limiter = new Limiter(10, 3);
      const [started, running] = [[] as number[], new Set<typeof jobs[0]>()];
      let wasOver = false;
      const results = await Promise.allSettled(
        jobs.map((job, index) =>
          limiter.holding(job.weight, () => {
            started.push(index);
            if (job.end === 2) throw new Error("at once");
            const weight = [...running.add(job)].reduce((sum, { weight }) => sum + weight, 0);
            wasOver ||= running.size > 3 || (running.size > 1 && weight > 10);
            return (async () => {
              for (let turn = 0; turn < job.turns; turn++) await undefined;
              running.delete(job);
              if (job.end === 1) throw new Error("later");
            })();
          })
        ),
      );
      assert(!wasOver);
      assert.deepEqual(started, [...jobs.keys()]);
      assert.deepEqual(
        results.map((one) => one.status === "fulfilled"),
        jobs.map(({ end }) => !end),
      );
      assert(limiter.hasRoom(Infinity));
    }),
    { seed: 26 },
  );
});

Deno.test("work that gave up waiting never starts, and holds up nothing", async () => {
  const limiter = new Limiter(1);
  const { promise, resolve } = Promise.withResolvers<void>();
  const abort = new AbortController();
  limiter.holding(1, () => promise);
  const left = limiter.holding(1, () => Promise.resolve("ran"), abort.signal);
  const next = limiter.holding(1, () => Promise.resolve("ran"));
  abort.abort(new Error("too late"));
  await assert.rejects(left, /too late/);
  resolve();
  assert.equal(await next, "ran");
});
