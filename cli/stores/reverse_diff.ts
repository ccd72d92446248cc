import type { Difference } from "../../kv/mod.ts";
import type { Key } from "../keys.ts";

const OPPOSITE = { missing: "extra", extra: "missing", changed: "changed" } as const;

/** Turns the differences of a store from an export into those of the export from the store. */
export async function* reverseDiff(
  differences: AsyncIterable<Difference<Key>>,
): AsyncGenerator<Difference<Key>> {
  for await (const { key, kind } of differences) yield { key, kind: OPPOSITE[kind] };
}
