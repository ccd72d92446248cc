import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { BulkError } from "@scope/kvkit";
import { seeded } from "../support/seeded.ts";
import type { Hazard, LiveStore, Result, Subject } from "./live_store.ts";
import { setScene } from "./scene.ts";
import { ALONE, type Arrange, SIDE_BY_SIDE, type Trial } from "./trials.ts";

/** It fixes what the hazards do. When they do it is up to the machine. */
const SEED = Deno.env.get("KVKIT_LIVE_SEED") ?? "1";
/** A verb must succeed within so many rounds, unless the hazard gives it reason to fail. */
const ROUNDS = 3;

type Outcome = { ok: true; value: unknown } | { ok: false; report: unknown };

/**
 * Declares a test that runs every verb beside each of a store's hazards, under one rule: the result
 * is right, or it is not reported as success. Nor does failing every time pass.
 */
export function testLive(name: string, open: (own: AsyncDisposableStack) => Promise<Subject>) {
  Deno.test(`live ${name}`, async ({ step }) => {
    await using own = new AsyncDisposableStack();
    const { store, hazards } = await open(own);
    for (const [hazardName, hazard] of Object.entries(hazards)) {
      await step(`beside ${hazardName}, seed ${SEED}`, async () => {
        const draw = seeded(`${SEED} ${name} ${hazardName}`);
        const alone = Object.entries(ALONE).map((verb) => [verb]);
        for (let verbs of [Object.entries(SIDE_BY_SIDE), ...alone]) {
          for (let round = 1; verbs.length > 0; round++) {
            const failures = await play(store, hazard, verbs, draw);
            assert.ok(round < ROUNDS || failures.size === 0, `never ok: ${Deno.inspect(failures)}`);
            verbs = verbs.filter(([verb]) => failures.has(verb));
          }
        }
      });
    }
  });
}

/** Plays one round, and gives the verbs that failed without good reason, with their reports. */
async function play(
  store: LiveStore,
  hazard: Hazard,
  verbs: [string, Arrange][],
  draw: (limit: number) => number,
): Promise<Map<string, unknown>> {
  await using own = new AsyncDisposableStack();
  assert.ok((await store.wipe()).ok);
  await setScene(store);
  const trials: [string, Trial<unknown>][] = [];
  for (const [verb, arrange] of verbs) {
    const trial = await arrange({ store, hazard, own });
    if (trial) trials.push([verb, trial]);
  }
  const failures = new Map<string, unknown>();
  if (trials.length === 0) return failures;

  const outcomes = await beside(hazard, draw, trials.map(([, trial]) => trial));
  for (const [index, [verb, trial]] of trials.entries()) {
    const outcome = outcomes[index];
    try {
      if (outcome.ok) await trial.right(outcome.value);
      else if (!await excuse(trial, outcome.report, hazard)) failures.set(verb, outcome.report);
    } catch (cause) {
      throw new Error(`${verb} went wrong: ${Deno.inspect(outcome).slice(0, 1000)}`, { cause });
    }
  }
  return failures;
}

async function beside(
  hazard: Hazard,
  draw: (limit: number) => number,
  trials: Trial<unknown>[],
): Promise<Outcome[]> {
  const { least = 1, most = Infinity } = hazard;
  await hazard.prepare?.();
  let [running, strikes] = [true, 0];
  const striking = (async () => {
    for (; running && strikes < most; strikes++) await hazard.strike(draw);
  })().finally(() => strikes = Infinity);

  const calls = Promise.all(trials.map(async (trial) => {
    let outcome = await attempt(trial);
    // A wrong result ends the repeats, and is judged with the others.
    while (trial.repeatable && strikes < least && outcome.ok && isRight(trial, outcome.value)) {
      await delay(0);
      outcome = await attempt(trial);
    }
    return outcome;
  })).finally(() => running = false);
  await Promise.allSettled([calls, striking]);
  await striking;
  await hazard.settle?.();
  return calls;
}

function isRight(trial: Trial<unknown>, value: unknown): boolean {
  try {
    trial.right(value);
    return true;
  } catch {
    return false;
  }
}

async function attempt(trial: Trial<unknown>): Promise<Outcome> {
  try {
    const value = await trial.call();
    return (value as Result).ok === false ? { ok: false, report: value } : { ok: true, value };
  } catch (report) {
    return { ok: false, report };
  }
}

/** Checks what a failed call left. A failure that is excused must be cured by calling again. */
async function excuse(trial: Trial<unknown>, report: unknown, hazard: Hazard): Promise<boolean> {
  if (!trial.writes && report instanceof Error && !(report instanceof BulkError)) return false;
  assert.ok(report instanceof BulkError || !(report instanceof Error), "not a BulkError");
  await trial.harmless?.(report as Result);
  if (!trial.writes || !hazard.failsWrites) return false;
  const again = await attempt(trial);
  assert.ok(again.ok, `it failed in a calm too: ${Deno.inspect(again)}`);
  await trial.right(again.value, { isRerun: true });
  return true;
}
