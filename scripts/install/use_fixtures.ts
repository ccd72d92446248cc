// A user's fixtures. It is copied out of the checkout, and leaves app.db for the command line.
import { startRemoteKv, startUpstash, startValkey, tempKv } from "@scope/kvkit/fixtures";
import { copy, replaceLocalDataWithRemote } from "@scope/kvkit/kv";

await using remote = await startRemoteKv([[["user", 1], "Ada"]]);
await using kv = await tempKv();
await using valkey = await startValkey();
await using upstash = await startUpstash();
await replaceLocalDataWithRemote(remote.url, undefined, { kv });
using app = await Deno.openKv("./app.db");
await copy(kv, app);

console.log(await valkey.client.incr("a"), await upstash.client.incr("a"));
