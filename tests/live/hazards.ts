import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import type { ValkeyServer } from "../../fixtures/valkey/server.ts";
import { type Resharder, slotOf } from "../support/resharding.ts";
import { evaluate, type RedisClient } from "./faces.ts";
import type { Hazard, LiveStore } from "./live_store.ts";
import {
  BRIEF,
  BUSY,
  CACHED,
  CHURN,
  COPIED,
  DATA,
  entriesUnder,
  HAZARD_KEYS,
  IMPORTED,
  moved,
  pathsUnder,
  STILL,
} from "./scene.ts";

/**
 * Room for a trial's data, and little enough to be filled at once. Only the eviction hazard gets
 * such a server: beside others, a burst of buffers can pass the limit and evict what must be there.
 */
export const EVICTING = ["maxmemory 24mb", "maxmemory-policy volatile-random"];
/** Every write reaches the file before its reply, which is enough to outlive a killed process. */
export const PERSISTENT = ["appendonly yes", "appendfsync no"];

/** Where the records are, and where the trials copy and import them to. */
const RECORD_SLOTS = [DATA, COPIED, IMPORTED].flatMap((root) =>
  [...BUSY, ...CACHED].map((path) => slotOf(moved(path, root).join(":")))
);

/** The hazards that every store has. `app` is a second connection to it. */
export function fromAnApp(app: LiveStore): Record<string, Hazard> {
  return { writers: writers(app), expiry: expiry(app) };
}

/** Replaces records, and makes the key tables resize. */
function writers(app: LiveStore): Hazard {
  let version = 1;
  return {
    async strike(draw) {
      await app.putRecord(BUSY[draw(BUSY.length)], ++version);
      if (version % 2) await app.multiSet(entriesUnder(CHURN, HAZARD_KEYS));
      else await app.multiDelete(pathsUnder(CHURN, HAZARD_KEYS).map(app.key) as never);
      await delay(draw(10));
    },
    addsKeys: true,
  };
}

function expiry(app: LiveStore): Hazard {
  const strike: Hazard["strike"] = async (draw) => {
    await app.multiSet(entriesUnder(BRIEF, HAZARD_KEYS), { expireIn: 1 + draw(40) });
    await delay(draw(30));
  };
  return { prepare: () => strike(() => 25), strike, addsKeys: true };
}

/** Keeps an `EVICTING` server full. */
export function eviction(client: RedisClient): Hazard {
  const script = "redis.call('SETRANGE', KEYS[1], 500000, 'x') redis.call('EXPIRE', KEYS[1], 3600)";
  const names = Array.from({ length: HAZARD_KEYS / 2 }, (_, index) => `filler:${index}`);
  let next = 0;
  async function add(count: number): Promise<void> {
    for (; count > 0; count--) {
      await evaluate(client, script, names[next++ % names.length]).catch((error) => {
        assert.match(error.message, /OOM/);
      });
    }
  }
  return {
    prepare: () => add(names.length),
    strike: (draw) => add(1 + draw(4)).then(() => delay(1)),
    async settle() {
      const { count } = await client.multiDelete({ prefix: "filler:" });
      assert.ok(count < names.length, "nothing was evicted");
    },
    failsWrites: true,
    addsKeys: true,
    evicts: true,
  };
}

/** Moves slots to and fro, so that every master both gives and takes. */
export function migration(resharder: Resharder): Hazard {
  return {
    strike(draw) {
      const slots = new Set(Array.from({ length: 200 }, () => draw(16384)));
      for (const slot of RECORD_SLOTS) if (draw(2)) slots.add(slot);
      return resharder.move([...slots], resharder.masters[draw(resharder.masters.length)]);
    },
    least: 8,
  };
}

/** Slots that are left half moved, as by a resharding that was interrupted. */
export function stalledMigration(resharder: Resharder): Hazard {
  const moves: { finish(): Promise<void> }[] = [];
  // Not those that records are sent to: a draft cannot be renamed in an open slot, so that call fails.
  const paths = [
    ...BUSY,
    ...CACHED,
    ...pathsUnder(STILL, 10),
    ...pathsUnder(moved(STILL, COPIED), 3),
  ];
  return {
    async prepare() {
      for (const slot of new Set(paths.map((path) => slotOf(path.join(":"))))) {
        moves.push(await resharder.halfMove(slot));
      }
    },
    strike: () => Promise.resolve(),
    most: 1,
    async settle() {
      for (const move of moves.splice(0)) await move.finish();
    },
  };
}

/** Passes one slot from master to master. */
export function migrationOf(resharder: Resharder, slot: number): Hazard {
  return { strike: (draw) => resharder.move([slot]).then(() => delay(draw(100))), least: 3 };
}

/** Kills one of some `PERSISTENT` servers and starts it again. */
export function restarts(servers: ValkeyServer[], most: number): Hazard {
  return {
    async strike(draw) {
      await delay(draw(40));
      await servers[draw(servers.length)].restart();
    },
    most,
    least: most,
    failsWrites: true,
  };
}

/** A server that comes and goes, as an HTTP client sees it: `fault` hits the next few requests. */
export function outages<Fault>(
  server: { fault?: (request: never) => Fault | void | Promise<Fault | void> },
  faults: Fault[],
): Hazard {
  let [due, hits]: [Fault[], number] = [[], 0];
  return {
    prepare() {
      server.fault = () => due.length > 0 ? (hits++, due.pop()) : undefined;
      return Promise.resolve();
    },
    async strike(draw) {
      due = [faults[draw(faults.length)]];
      await delay(draw(40));
    },
    most: 4,
    least: 2,
    settle() {
      server.fault = undefined;
      return Promise.resolve(assert.ok(hits > 0, "no request met an outage"));
    },
    failsWrites: true,
  };
}
