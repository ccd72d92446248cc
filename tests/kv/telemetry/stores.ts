import { startRemoteKv, startUpstash, startValkey } from "../../../fixtures/mod.ts";
import { kvHandler, type OpenKvOptions } from "../../../kv/mod.ts";
import { tempDir } from "../../support/run_deno.ts";

/** The arguments of `openKv`. */
export type Store = [address: string, options?: OpenKvOptions];

/** One store of each kind. `served` is a remote in front of the database that `behind` opens. */
export async function startStores() {
  await using stack = new AsyncDisposableStack();
  const folder = stack.use(await tempDir());
  const valkey = stack.use(await startValkey());
  const upstash = stack.use(await startUpstash());
  const remote = stack.use(await startRemoteKv());
  const token = "PLANTED-token";
  const handler = stack.use(kvHandler(valkey.client, { token, name: "served" }));
  const { addr } = stack.use(
    Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, handler),
  );
  await valkey.client.call("ACL", "SETUSER", "app", "on", ">PLANTED-password", "~*", "&*", "+@all");
  const login = `valkey://app:PLANTED-password@127.0.0.1:${valkey.port}`;
  const stores = {
    memory: [":memory:", { name: "shop" }],
    file: [`${folder.path}/app.db`, { name: "shop" }],
    valkey: [`${login}#shop`],
    upstash: [`upstash://${new URL(upstash.url).host}#shop`, { token: upstash.token }],
    remote: [remote.url, { token: remote.token }],
    served: [`http://127.0.0.1:${addr.port}`, { token }],
    behind: [`${login}#served`],
  } satisfies Record<string, Store>;
  return Object.assign(stack.move(), { stores, valkey, upstash, folder: folder.path });
}
