// updateEach and blobs, beside the loops that one would write by hand.
import { tempKv } from "@scope/kvkit/fixtures";
import { deleteBlob, getBlob, multiDelete, multiSet, setBlob, updateEach } from "@scope/kvkit/kv";
import { rates, report } from "./measure.ts";
import { entries, openRemoteKv } from "./workload.ts";

const PART = 65_536;
/** As many as one commit takes. A page of the baseline has as many. */
const PARTS_AT_ONCE = 12;

const rows = entries(100_000);
await using remote = await openRemoteKv();
await using file = await tempKv();

for (
  const [store, kv, sample, target] of [["file", file, 4000, 10], [
    "remote",
    remote.kv,
    15,
    1000,
  ]] as const
) {
  await multiSet(rows, { kv });
  const touched = (value: unknown) => ({ ...value as object, at: Date.now() });
  const rate = await rates({
    kvkit: {
      run: async () =>
        (await updateEach({ prefix: ["user"] }, ({ value }) => ({ value: touched(value) }), { kv }))
          .count,
    },
    loop: {
      async run() {
        for (const [key] of rows.slice(0, sample)) {
          const entry = await kv.get(key);
          await kv.atomic().check(entry).set(key, touched(entry.value)).commit();
        }
        return sample;
      },
    },
  });
  report(`${store}: updateEach / get, then checked set`, rate.kvkit, rate.loop, target);
}

const { kv } = remote;
const content = new Uint8Array(64 * PARTS_AT_ONCE * PART).map((_, index) =>
  index * 31 + (index >> 9)
);
const kilobytes = content.length / 1024;
const write = await rates({
  kvkit: {
    prepare: () => deleteBlob(["blob"], { kv }),
    run: () => setBlob(["blob"], content, { kv }).then(() => kilobytes),
  },
  loop: {
    prepare: () => multiDelete({ prefix: ["parts"] }, { kv }),
    async run() {
      for (let at = 0; at < content.length;) {
        const atomic = kv.atomic();
        for (let part = 0; part < PARTS_AT_ONCE; part++) {
          atomic.set(["parts", at], content.subarray(at, at += PART));
        }
        await atomic.commit();
      }
      return kilobytes;
    },
  },
});
report("remote: setBlob / full commits in turn, in KB", write.kvkit, write.loop, 2);

const read = await rates({
  kvkit: {
    async run() {
      await (await getBlob(["blob"], { kv }))!.stream().pipeTo(new WritableStream());
      return kilobytes;
    },
  },
  loop: {
    async run() {
      for await (const _ of kv.list({ prefix: ["parts"] }, { batchSize: PARTS_AT_ONCE }));
      return kilobytes;
    },
  },
});
report("remote: getBlob / pages in turn, in KB", read.kvkit, read.loop, 2);
