// A user's program. It is copied out of the checkout, and run against each kind of install.
import { copy, countAll, exportEntries, importEntries, multiSet, wipe } from "@scope/kvkit";
import { UpstashRedis } from "@scope/kvkit/upstash";
import { Valkey } from "@scope/kvkit/valkey";

using kv = await Deno.openKv(":memory:");
await multiSet(Array.from({ length: 2500 }, (_, id) => ({ key: ["user", id], value: id })), { kv });
const backup = await new Response(exportEntries({ prefix: [] }, { kv })).text();
await wipe({ kv });
await importEntries(backup, { kv });

await using valkey = Valkey.fromEnv();
const upstash = UpstashRedis.fromEnv();
await Promise.all([valkey.wipe(), upstash.wipe()]);
await valkey.multiSet([["visits", 41]]);
await copy(valkey, upstash);
const visits: number = await upstash.incr("visits");

console.log(await countAll({ kv }), visits);
