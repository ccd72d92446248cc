// What is read beside a running app is a state that the database was in.
import assert from "node:assert/strict";
import { tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  exportEntries,
  getBlob,
  importEntries,
  multiSet,
  replaceLocalDataWithRemote as pull,
  setBlob,
} from "@scope/kvkit/kv";
import { listed, numbered } from "../../../support/kv.ts";
import { ALL } from "../../../support/kv_backup.ts";
import { seeded } from "../../../support/seeded.ts";
import { onEveryClient } from "../../backends/redis/clients.ts";

/** Enough for several pages, with the two ends of a transfer on different ones. */
const ACCOUNTS = 1500;
const BLOB_BYTES = 800_000;

/** Gives a step of an app: a transfer, a job that moves between two lists, and a new blob. */
async function seedBank(kv: Deno.Kv): Promise<() => Promise<void>> {
  await multiSet([...numbered(ACCOUNTS, "account", () => 100), [["a-job"], 1]], { kv });
  const random = seeded(19);
  let steps = 0;
  async function transfer() {
    const keys = [["account", random(100)], ["account", ACCOUNTS - 1 - random(100)]];
    const [from, to] = await kv.getMany<number[]>(keys);
    const [left, entered] = steps % 2 ? ["z-job", "a-job"] : ["a-job", "z-job"];
    await kv.atomic().set(from.key, from.value! - 1).set(to.key, to.value! + 1)
      .delete([left]).set([entered], 1).commit();
    steps++;
  }
  const replaceBlob = () => setBlob(["photo"], new Uint8Array(BLOB_BYTES).fill(steps), { kv });
  await replaceBlob();
  return async () => {
    await transfer();
    if (steps % 3 === 1) await replaceBlob();
  };
}

async function assertAddsUp(kv: Deno.Kv): Promise<void> {
  const accounts = await listed(kv, { prefix: ["account"] });
  assert.equal(accounts.reduce((sum, [, balance]) => sum + Number(balance), 0), ACCOUNTS * 100);
  const jobs = await kv.getMany([["a-job"], ["z-job"]]);
  assert.equal(jobs.filter(({ value }) => value).length, 1);
  const blob = await new Response((await getBlob(["photo"], { kv }))!.stream()).bytes();
  assert.deepEqual([blob.length, new Set(blob).size], [BLOB_BYTES, 1]);
}

async function readsOneState(source: Deno.Kv, app: Deno.Kv): Promise<void> {
  const step = await seedBank(app);
  // The app steps between any two chunks, so this does not rest on timing.
  const chunks: Uint8Array[] = [];
  for await (const chunk of exportEntries(ALL, { kv: source, concurrency: 1 })) {
    chunks.push(chunk);
    await step();
  }
  assert(chunks.length > 2);
  const reads = [
    (kv: Deno.Kv) => importEntries(ReadableStream.from(chunks), { kv }),
    (kv: Deno.Kv) => copy(source, kv),
    (kv: Deno.Kv) => copy(source, kv, { mirror: true }),
    (kv: Deno.Kv) => pull(source, ALL, { kv }),
  ];
  for (const read of reads) {
    await using kv = await tempKv();
    let isReading = true;
    const running = (async () => {
      while (isReading) await step();
    })();
    const { ok } = await read(kv).finally(() => (isReading = false, running));
    assert(ok);
    await assertAddsUp(kv);
  }
}

Deno.test("file: exports, copies and pulls add up beside transfers and new blobs", async () => {
  await using kv = await tempKv();
  await readsOneState(kv, kv);
});

onEveryClient({
  async "exports, copies and pulls add up beside transfers and new blobs"({ open }) {
    await using source = await open("bank");
    await using app = await open("bank");
    await readsOneState(source, app);
  },

  async "a read whose snapshot is lost ends no backup, and deletes nothing"({ open, call }) {
    await using kv = await open("lost");
    await multiSet(numbered(300), { kv });
    // Every commit of kvkit 0.2 raises the version, and saves nothing for a snapshot.
    const spoil = () => call("HINCRBY", "kvkit:{lost}:meta", "version", "1");
    const chunks: Uint8Array[] = [];
    await assert.rejects(async () => {
      for await (const chunk of exportEntries(ALL, { kv })) {
        if (chunks.push(chunk) === 1) await spoil();
      }
    }, /changed while it was being read/);
    await using to = await tempKv([[["junk"], 1]]);
    const result = await importEntries(ReadableStream.from(chunks), { kv: to, mirror: true });
    assert.deepEqual([result.ok, result.deleted], [false, 0]);
  },
});
