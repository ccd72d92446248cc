import { checkOptions } from "../../../core/arguments.ts";
import { Operation } from "../../../core/bulk/operation.ts";
import type { BulkOptions } from "../../../core/bulk/types.ts";
import { Endpoint } from "../../../redis/endpoint.ts";
import { redisStoreOf, storeOptionsOf } from "../../../redis/store.ts";

/** Runs `work` as one bulk call on the server of a client. */
export async function withServer<Result>(
  client: unknown,
  options: BulkOptions,
  work: (server: Endpoint) => Promise<Result>,
): Promise<Result> {
  checkOptions(options);
  const store = redisStoreOf(client, storeOptionsOf(options));
  if (!store) throw new TypeError("Expected a Valkey, Valkey.Cluster or UpstashRedis");
  return await new Operation<string>(options)
    .run(async (operation) => await work(await Endpoint.identified(store, operation)));
}
