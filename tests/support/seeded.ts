import { createHash } from "node:crypto";

/** Draws whole numbers from 0 up to `limit`, the same ones for the same seed. */
export function seeded(seed: number | string): (limit: number) => number {
  let draws = 0;
  return (limit) =>
    createHash("sha256").update(`${seed}:${draws++}`).digest().readUInt32BE() % limit;
}
