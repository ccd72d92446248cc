import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { DOWN_AFTER_MS, type Group, type Member } from "../../../support/replicated.ts";
import { seeded } from "../../../support/seeded.ts";
import { until } from "../../../support/valkey.ts";
import { bank, SEED } from "./bank.ts";

interface Scene {
  primary: Member;
  replica: Member;
  /** Waits until every process has had more transfers acknowledged. */
  advance(): Promise<void>;
}

/** It leaves every server running. */
type Hazard = (scene: Scene) => Promise<void>;

/** The servers' own words for being in the middle of a failover. */
const PASSING = /READONLY|CLUSTERDOWN|LOADING|Too many Cluster redirections|did not answer/;

const EVERYWHERE: Record<string, Hazard> = {
  async "the primary is killed"({ primary, advance }) {
    await primary.server.stop();
    await advance();
    await primary.server.restart();
  },
  async "the replica is killed"({ replica, advance }) {
    await replica.server.stop();
    await advance();
    await replica.server.restart();
  },
  async "the primary freezes, is replaced, and wakes"({ primary, replica }) {
    await primary.freeze();
    await until(() => replica.isPrimary());
    primary.thaw();
  },
  async "the replica's link is cut, and then the primary is killed"({ primary, replica, advance }) {
    await replica.cutLink();
    // Long enough for a replica that had died to be given up.
    await delay(2.5 * DOWN_AFTER_MS);
    await primary.server.stop();
    await advance();
    await replica.mendLink();
    await primary.server.restart();
  },
};

/** Runs transfers through each hazard, in a seeded order. None may be lost, doubled or rolled back. */
export async function transferThroughFailovers(
  t: Deno.TestContext,
  group: Group,
  ownHazards: Record<string, Hazard>,
): Promise<void> {
  const draw = seeded(`${SEED} ${t.name}`);
  const hazards = Object.entries({ ...EVERYWHERE, ...ownHazards });
  const { errors } = await bank({ tellers: group.address }, async (advance) => {
    while (hazards.length > 0) {
      const [[name, hazard]] = hazards.splice(draw(hazards.length), 1);
      const passed = await t.step({
        name: `${name}, seed ${SEED}`,
        sanitizeOps: false,
        sanitizeResources: false,
        async fn() {
          const { primary, replicas: [replica] } = await group.settled();
          await delay(draw(100));
          await hazard({ primary, replica, advance });
          await group.settled();
          await advance();
        },
      });
      assert.ok(passed);
    }
  });
  assert.deepEqual(errors.filter((error) => !PASSING.test(error)), []);
}
