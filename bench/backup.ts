// The continuous backup: a recorder beside a busy app, a pass in a large store, and a restore beside
// a copy. The recorder beside the app is a process of its own, for its peak memory.
import { setTimeout as sleep } from "node:timers/promises";
import { backup, copy, type FollowPass, multiSet, openBackup, openKv } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { restorePoint } from "../kv/backup/restore.ts";
import { median, rates, report } from "./measure.ts";
import { entry } from "./workload.ts";

const SIZE = Number(Deno.args[0] ?? 1_000_000);
const SECONDS = Number(Deno.args[1] ?? 20);
const COMMITS_A_SECOND = 5000;
const TARGETS = { lagMs: 3000, megabytes: 400, restore: 0.5 };
const DAY_MS = 86_400_000;

const residentMegabytes = () => Deno.memoryUsage().rss / 2 ** 20;

/** A backup that follows until it is disposed of. */
function follow(kv: Deno.Kv, path: string, onPass?: (pass: FollowPass) => void) {
  const finish = new AbortController();
  let next = Promise.withResolvers<FollowPass>();
  const recording = backup(kv, path, {
    follow: finish.signal,
    onPass(pass) {
      if (pass.error) throw pass.error;
      onPass?.(pass);
      if (pass.caughtUp) next.resolve(pass);
    },
  });
  return {
    pass: () =>
      Promise.race([(next = Promise.withResolvers()).promise, recording as Promise<never>]),
    [Symbol.asyncDispose]: async () => void (finish.abort(), await recording),
  };
}

/** Prints a line when it has caught up, and its figures once its input ends. */
async function recorderProcess(source: string, path: string): Promise<void> {
  using kv = await openKv(source);
  let [lagMs, changes, lastAt, megabytes] = [0, 0, Infinity, 0];
  // The system's own peak starts at that of the parent, which has just filled the store.
  const sampler = setInterval(() => megabytes = Math.max(megabytes, residentMegabytes()), 10);
  {
    await using recorder = follow(kv, path, ({ at, count, whole }) => {
      if (whole) return;
      // The oldest write of a pass came just after the snapshot of the pass before.
      lagMs = Math.max(lagMs, Date.now() - lastAt);
      [changes, lastAt] = [changes + count, at!.getTime()];
    });
    await recorder.pass();
    console.log("ready");
    await new Response(Deno.stdin.readable).text();
  }
  clearInterval(sampler);
  console.log(JSON.stringify({ lagMs, changes, megabytes }));
}

async function besideApp(label: string, source: string, path: string): Promise<void> {
  using kv = await openKv(source);
  await backup(kv, path);
  const sizeBefore = Deno.statSync(path).size;
  const recorder = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", import.meta.filename!, "0", "0", source, path],
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  const lines = recorder.stdout.pipeThrough(new TextDecoderStream()).getReader();
  await lines.read();
  const start = performance.now();
  let commits = 0;
  await Promise.all(Array.from({ length: 64 }, async () => {
    for (let elapsed; (elapsed = (performance.now() - start) / 1000) < SECONDS;) {
      if (commits > elapsed * COMMITS_A_SECOND) await sleep(5);
      else await kv.set(["user", Math.floor(Math.random() * SIZE)], entry(commits++)[1]);
    }
  }));
  await recorder.stdin.close();
  const { lagMs, changes, megabytes } = JSON.parse((await lines.read()).value!);
  await recorder.status;
  const isMissed = lagMs > TARGETS.lagMs || megabytes >= TARGETS.megabytes;
  console.log(
    `${label}: beside ${
      Math.round(commits / SECONDS)
    } commits a second, at most ${lagMs} ms behind, ` +
      `${Math.round(megabytes)} MB, ${
        Math.round((Deno.statSync(path).size - sizeBefore) / changes)
      } ` +
      `bytes a change${isMissed ? "  MISSED" : ""}`,
  );
}

/** The median time of a pass after ten writes, ten enqueues and their delivery. */
async function passMs(source: string, path: string): Promise<string> {
  using kv = await openKv(source);
  kv.listenQueue(() => {});
  await using recorder = follow(kv, path);
  await recorder.pass();
  const durations: number[] = [];
  while (durations.length < 5) {
    for (let n = 0; n < 10; n++) {
      await kv.atomic().set(["user", n], durations.length).enqueue(n, { delay: n % 2 * DAY_MS })
        .commit();
    }
    durations.push((await recorder.pass()).duration);
  }
  return `${median(durations).toFixed(1)} ms`;
}

async function fill(source: string, entries: number, messages: number): Promise<string> {
  using kv = await openKv(source);
  await multiSet(Array(entries).keys().map(entry), { kv });
  for (let done = 0; done < messages; done += 1000) {
    const atomic = kv.atomic();
    for (let n = done; n < done + 1000; n++) atomic.enqueue(n, { delay: DAY_MS + n });
    await atomic.commit();
  }
  return source;
}

async function restoreBesideCopy(label: string, source: string, path: string, fresh: () => string) {
  using from = await openKv(source);
  using point = await openBackup(path);
  const into = (work: (to: Deno.Kv) => Promise<{ count: number }>) => ({
    async run() {
      using to = await openKv(fresh());
      return (await work(to)).count;
    },
  });
  const measured = await rates({
    restore: into((to) => restorePoint(point, to, {})),
    copy: into((to) => copy(from, to)),
  }, 3);
  report(
    `into ${label}: restore / copy from a file`,
    measured.restore,
    measured.copy,
    TARGETS.restore,
  );
}

if (Deno.args.length > 2) await recorderProcess(Deno.args[2], Deno.args[3]);
else {
  console.log(`${SIZE} entries (targets: ${TARGETS.lagMs} ms, and under ${TARGETS.megabytes} MB)`);
  const folder = await Deno.makeTempDir({ prefix: "kvkit-bench-" });
  let names = 0;
  const freshFile = () => `${folder}/${names++}`;
  try {
    for (const label of ["file", "Valkey"]) {
      await using server = label === "Valkey" ? await startValkey() : undefined;
      const fresh = server ? () => `${server.url}#${names++}` : freshFile;
      const [source, path] = [await fill(fresh(), SIZE, 0), freshFile()];
      await besideApp(label, source, path);
      console.log(
        `${label}: a pass takes ${await passMs(
          await fill(fresh(), 1000, 0),
          freshFile(),
        )} with 1000 ` +
          `entries, ${await passMs(source, path)} with ${SIZE}, and ` +
          `${await passMs(
            await fill(fresh(), 1000, SIZE),
            freshFile(),
          )} with ${SIZE} delayed messages`,
      );
      const [small, smallPath] = [await fill(freshFile(), Math.ceil(SIZE / 5), 0), freshFile()];
      using kv = await openKv(small);
      await backup(kv, smallPath);
      await restoreBesideCopy(label, small, smallPath, fresh);
    }
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
}
