import type { Argument, OneOrMany } from "../types.ts";
import { items, keyAndItems, method } from "./declare.ts";
import { integer, ok } from "./decoders.ts";

/** The HyperLogLog commands of `UpstashRedis`. */
export class HyperLogLogCommands {
  /** Counts elements. Gives 1 if the estimate changed, or 0. */
  pfadd: (key: string, ...elements: OneOrMany<Argument>[]) => Promise<number> = method(
    "PFADD",
    integer,
    keyAndItems,
  );

  /** The estimated number of distinct elements in all of the keys together. */
  pfcount: (...keys: OneOrMany<string>[]) => Promise<number> = method("PFCOUNT", integer, items);

  /** Merges `sources` into `destination`. */
  pfmerge: (destination: string, ...sources: OneOrMany<string>[]) => Promise<"OK"> = method(
    "PFMERGE",
    ok,
    keyAndItems,
  );
}
