import { text } from "../bytes.ts";
import { checkOptions, checkSource } from "../../arguments.ts";
import { Operation } from "../../bulk/operation.ts";
import type { Job } from "../../bulk/batch.ts";
import { schedule } from "../../bulk/scheduler.ts";
import type { BulkOptions, Source } from "../../bulk/types.ts";
import { fullName, keyTarget } from "./key_target.ts";
import type { RawReply, RedisStore } from "../store.ts";

interface Lookup extends Job<string> {
  name: string;
  position: number;
}

export async function multiGet(
  store: RedisStore,
  keys: Source<string>,
  options: BulkOptions = {},
): Promise<(string | null)[]> {
  checkOptions(options);
  checkSource(keys, "keys");
  return await new Operation<string>(options).run(async (operation) => {
    const values: (string | null)[] = [];
    const target = keyTarget<Lookup>(store, operation, async (lookups) => {
      const names = lookups.map(({ name }) => name);
      const replies = await operation.request(() => store.send(["MGET", ...names])) as RawReply[];
      replies.forEach((reply, index) => {
        if (reply !== null) values[lookups[index].position] = text(reply);
      });
      operation.read += lookups.length;
    });
    await schedule(operation, target, (add) =>
      add(keys, (key) => {
        const name = fullName(store, key);
        return { key, name, position: values.push(null) - 1, bytes: name.length, keyBytes: 0 };
      }));
    // A null in the place of a key that could not be read would pass for a missing key.
    if (operation.errors.length > 0) throw operation.errors[0];
    return values;
  });
}
