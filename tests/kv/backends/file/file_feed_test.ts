import assert from "node:assert/strict";
import { multiDelete, multiSet } from "@scope/kvkit/kv";
import { Operation } from "../../../../core/bulk/operation.ts";
import { decodeKey } from "../../../../kv/database/codec/decode_key.ts";
import { encodeKey } from "../../../../kv/database/codec/encode_key.ts";
import { Selection } from "../../../../kv/bulk/read/selection.ts";
import { backendOf } from "../../../../kv/backends/backend_of.ts";
import { changeFeedOf } from "../../../../kv/transfer/mirror/change_feed.ts";
import { numbered } from "../../../support/kv.ts";
import { FILE_SIZES } from "../../../support/large_file.ts";
import { seeded } from "../../../support/seeded.ts";

for (const [size, openFile] of FILE_SIZES) {
  Deno.test(`${size}'s feed names exactly the selected keys that were written or deleted`, async () => {
    await using kv = await openFile(numbered(6000));
    const selection = new Selection({ prefix: ["n"] }, { start: ["n", 2000], end: ["n", 2100] });
    const random = seeded(7);
    const present = new Set(Array(6000).keys());
    await using feed = changeFeedOf(backendOf(kv), { selection });
    async function next() {
      await using changes = await feed.next(new Operation({}));
      const keys = changes.changed && (await Array.fromAsync(changes.changed)).flat();
      return keys?.map((key) => decodeKey(key)[1] as number).sort((a, b) => a - b);
    }
    assert.equal(await next(), undefined);
    assert.deepEqual(await next(), []);

    const some = (length: number) => Array.from({ length }, () => random(14_000) / 2);
    const run = (from: number, length: number, gap: number) =>
      Array.from({ length }, (_, n) => from + n * gap);
    const rounds = [
      [[10.5], [11]],
      [some(30), some(30)],
      [run(100, 5000 - 400, 1 / 8192), [101, 399]],
      [run(3000, 11_000, 1 / 16_384), [3001, 3002]],
      [some(5), run(500, 2000, 1)],
      [some(300), some(300)],
    ];
    for (const [written, deleted] of rounds) {
      const expected = new Set(written).union(new Set(deleted.filter((id) => present.delete(id))));
      await multiDelete(deleted.map((id) => ["n", id]), { kv });
      await multiSet(written.map((id) => [["n", id], present.add(id).size]), { kv });
      const selected = [...expected].filter((id) => selection.includes(encodeKey(["n", id])));
      assert.deepEqual(await next(), selected.sort((a, b) => a - b));
    }
  });
}
