import { checkOptions } from "../../arguments.ts";
import { Operation } from "../../bulk/operation.ts";
import type { BulkOptions } from "../../bulk/types.ts";
import { distinctPages, readAhead, toGlob } from "./scan_pages.ts";
import type { RedisStore } from "../store.ts";
import type { KeySelector } from "../types.ts";

export async function count(
  store: RedisStore,
  selector: KeySelector,
  options: BulkOptions = {},
): Promise<number> {
  checkOptions(options);
  const glob = toGlob(selector, { allowEmpty: true });
  return await new Operation<string>(options).run((operation) =>
    operation.countPages(distinctPages(store, operation, glob))
  );
}

export async function countAll(store: RedisStore, options: BulkOptions = {}): Promise<number> {
  if (store.keyPrefix !== "") return await count(store, { match: "*" }, options);
  checkOptions(options);
  return await new Operation<string>(options).run(async (operation) => {
    let total = 0;
    for await (const sizes of readAhead(operation, store.size(operation.stopped))) {
      for (const size of sizes) total += size;
    }
    return total;
  });
}
