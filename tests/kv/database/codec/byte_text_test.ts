import assert from "node:assert/strict";
import { fromByteText, toByteText } from "../../../../kv/database/codec/byte_text.ts";

Deno.test("long text becomes its own bytes, wherever the one that is not ASCII stands", () => {
  for (const length of [1, 512, 513, 2048, 2049, 5000]) {
    for (const place of [-1, 0, 2047, 2048, length - 2, length - 1]) {
      const bytes = Uint8Array.from({ length }, (_, index) => index === place ? 0xe9 : index % 128);
      assert.deepEqual(new Uint8Array(fromByteText(toByteText(bytes))), bytes);
    }
  }
});

Deno.test("it stays so once the code is optimised", () => {
  const bytes = new Uint8Array(600).fill(0x61).fill(0xe9, 1, 2);
  const text = toByteText(bytes);
  for (let round = 0; round < 20_000; round++) assert.equal(fromByteText(text)[1], 0xe9);
});
