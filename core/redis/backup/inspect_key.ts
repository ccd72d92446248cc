import { Operation } from "../../bulk/operation.ts";
import type { BulkOptions } from "../../bulk/types.ts";
import { Endpoint } from "../endpoint.ts";
import { KeyReader } from "../read/key_reader.ts";
import { readWhole } from "../read/read_whole.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import { toJson } from "./line.ts";

/** One whole key as a backup spells it, or undefined if it does not exist. */
export function inspectKey(
  store: RedisStore,
  name: RawArgument,
  options: BulkOptions = {},
): Promise<ReturnType<typeof toJson> | undefined> {
  return new Operation<string>(options).run(async (operation) => {
    const key = await readWhole(new KeyReader(await Endpoint.open(store, operation)), name);
    return key && toJson(key);
  });
}
