import * as fc from "fast-check";
import { type Seed, startRemoteKv, tempKv } from "@scope/kvkit/fixtures";

/** Declares a test twice: on a file store, and on a remote one. */
export function testOnBoth(name: string, body: (kv: Deno.Kv) => Promise<void>, entries?: Seed) {
  Deno.test(`file: ${name}`, async () => {
    await using kv = await tempKv(entries);
    await body(kv);
  });
  Deno.test(`remote: ${name}`, async () => {
    await using remote = await startRemoteKv(entries);
    await body(remote.kv);
  });
}

/** `length` entries, `[prefix, 0]` and up. */
export function numbered(length: number, prefix = "n", value = (i: number): unknown => i) {
  return Array.from({ length }, (_, i): [Deno.KvKey, unknown] => [[prefix, i], value(i)]);
}

/** The store's content in its own order, read without kvkit. */
export async function listed(kv: Deno.Kv, selector: Deno.KvListSelector = { prefix: [] }) {
  const entries = await Array.fromAsync(kv.list(selector, { batchSize: 1000 }));
  return entries.map(({ key, value }): [Deno.KvKey, unknown] => [key, value]);
}

export const keyPart: fc.Arbitrary<Deno.KvKeyPart> = fc.oneof(
  fc.string({ unit: "binary", maxLength: 4 }),
  fc.constantFrom("", "a", "a\0", "a\0b", "\u{10ffff}", "\uffff"),
  fc.double(),
  fc.constantFrom(0, -0, 1, NaN, Infinity, -Infinity),
  fc.bigInt({ min: -(2n ** 80n), max: 2n ** 80n }),
  fc.bigInt({ min: -2n, max: 300n }),
  fc.boolean(),
  fc.uint8Array({ maxLength: 3 }),
  fc.constantFrom(new Uint8Array(), new Uint8Array([0]), new Uint8Array([0, 255])),
);

export const anyKey = fc.array(keyPart, { minLength: 1, maxLength: 3 });
