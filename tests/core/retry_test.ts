import assert from "node:assert/strict";
import { retry } from "../../core/retry.ts";

const always = { when: () => true, waitMs: () => 0 };
const fail = (tries: number) => Promise.reject(new Error(`try ${tries}`));

Deno.test("retry gives the first success", async () => {
  assert.equal(await retry((tries) => tries < 3 ? fail(tries) : tries, always), 3);
});

Deno.test("retry throws an error that the policy turns down as it is", async () => {
  const policy = {
    ...always,
    when: (_: unknown, tries: number) => tries < 2,
    giveUp: () => new Error("gave up"),
  };
  await assert.rejects(retry(fail, policy), /try 2/);
});

Deno.test("retry gives up after its tries, after its time, and on its signal", async () => {
  const giveUp = (error: unknown) => new Error(`gave up at ${(error as Error).message}`);
  await assert.rejects(retry(fail, { ...always, tries: 4 }), /^Error: try 4/);
  await assert.rejects(retry(fail, { ...always, forMs: 20, giveUp }), /gave up at try/);
  const signal = AbortSignal.timeout(5);
  await assert.rejects(retry(fail, { ...always, waitMs: () => 1e6, signal, giveUp }), /at try 1/);
});
