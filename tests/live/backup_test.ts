// A bank moves money and enqueues a job for each transfer, while its recorder and server are killed.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { listMessages, multiSet, openBackup, openKv, stopListening } from "@scope/kvkit/kv";
import { CLI_ARGS } from "../cli/kvkit.ts";
import { tempBackup } from "../kv/backup/recorder.ts";
import { listed, numbered } from "../support/kv.ts";
import { HOUR } from "../support/kv_backup.ts";
import { enlarge } from "../support/large_file.ts";
import { startSentinelGroup } from "../support/replicated.ts";
import { finished, spawnDeno } from "../support/run_deno.ts";
import { seeded } from "../support/seeded.ts";
import { until } from "../support/valkey.ts";

const SEED = Deno.env.get("KVKIT_LIVE_SEED") ?? "1";
const [ACCOUNTS, BALANCE] = [20, 100];

/** Runs transfers and their jobs until it is disposed of. Some jobs fail, and some are delayed. */
function startBank(kv: Deno.Kv, random: (limit: number) => number): AsyncDisposable {
  let [isOpen, transfers] = [true, 0];
  async function transfer() {
    const [from, amount, id] = [random(ACCOUNTS), random(10), transfers++];
    const to = (from + 1 + random(ACCOUNTS - 1)) % ACCOUNTS;
    const [a, b] = await kv.getMany<number[]>([["account", from], ["account", to]]);
    await kv.atomic().check(a, b).set(a.key, a.value! - amount).set(b.key, b.value! + amount)
      .set(["transfer", id], amount)
      .enqueue(id, { delay: [0, 0, 300, HOUR][random(4)], backoffSchedule: [20] }).commit();
  }
  const listening = kv.listenQueue(async (id) => {
    await sleep(id % 30);
    assert(id % 7 !== 0);
    await kv.set(["receipt", id], true);
  });
  const tellers = [1, 2].map(async () => {
    // A commit fails while the server is down.
    for (; isOpen; await sleep(8)) await transfer().catch(() => {});
  });
  return {
    async [Symbol.asyncDispose]() {
      isOpen = false;
      await Promise.all(tellers);
      await stopListening({ kv });
      await listening;
    },
  };
}

function pointsOf(path: string): number[] {
  try {
    const sqlite = new DatabaseSync(path, { readOnly: true });
    try {
      return sqlite.prepare("SELECT at FROM points").all().map(({ at }) => at as number);
    } finally {
      sqlite.close();
    }
  } catch {
    // The recorder has not made the file yet.
    return [];
  }
}

async function assertAddsUp(path: string, at: number): Promise<number> {
  using kv = await openBackup(path, { at: new Date(at) });
  const balances = (await listed(kv, { prefix: ["account"] })).map(([, value]) => value as number);
  assert.equal(balances.reduce((a, b) => a + b), ACCOUNTS * BALANCE);
  const idsIn = async (name: string) =>
    new Set((await listed(kv, { prefix: [name] })).map(([key]) => key[1]));
  const jobs = await Array.fromAsync(listMessages<number>({ kv }), ({ value }) => value);
  assert.equal(new Set(jobs).size, jobs.length);
  // Each transfer has its job or that job's receipt, and neither exists without its transfer.
  assert.deepEqual((await idsIn("receipt")).union(new Set(jobs)), await idsIn("transfer"));
  return jobs.length;
}

for (const kind of ["Valkey", "sentinels", "file", "large file"]) {
  Deno.test(`${kind}: every point adds up, through kills (seed ${SEED})`, async () => {
    const random = seeded(`${SEED} faults`);
    await using file = await tempBackup();
    await using server = kind === "Valkey" ? await startValkey({ persistent: true }) : undefined;
    await using group = kind === "sentinels" ? await startSentinelGroup() : undefined;
    await using local = kind.endsWith("file") ? await tempKv() : undefined;
    if (kind === "large file") enlarge(local!.path);
    const source = server?.url ?? local?.path ?? `${group!.sentinels[0].server.url}?master=main`;
    const killServer = async () =>
      await (server?.restart() ?? (await group!.settled()).primary.server.stop());
    using kv = await openKv(source, { onError() {} });
    await multiSet(numbered(ACCOUNTS, "account", () => BALANCE), { kv });
    const args = [...CLI_ARGS, "backup", source, file.path, "--follow"];
    const morePoints = (more: number) => {
      const wanted = pointsOf(file.path).length + more;
      return until(async () => (await sleep(50), pointsOf(file.path).length >= wanted));
    };

    const bank = startBank(kv, seeded(`${SEED} bank`));
    for (let round = 0; round < 3; round++) {
      const recorder = spawnDeno(args);
      const ended = finished(recorder);
      try {
        await morePoints(2);
        await sleep(random(1000));
        if (round === 1 && !local) await killServer().then(() => morePoints(2));
        if (round === 2) await bank[Symbol.asyncDispose]();
      } finally {
        recorder.kill(round === 2 ? "SIGINT" : "SIGKILL");
      }
      const { code, stderr } = await ended;
      assert.doesNotMatch(stderr, /Warning/);
      if (round === 2) assert.equal(code, 0, stderr);
    }

    let jobs = 0;
    for (const at of pointsOf(file.path)) jobs = await assertAddsUp(file.path, at);
    using last = await openBackup(file.path);
    assert.deepEqual(await listed(last), await listed(kv));
    assert.equal(jobs, (await Array.fromAsync(listMessages({ kv }))).length);
    assert(jobs > 0);
  });
}
