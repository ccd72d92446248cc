// The stores that the conformance suite runs on, behind one face. A key is a group and a name.
import assert from "node:assert/strict";
import * as kit from "@scope/kvkit";
import * as fixtures from "@scope/kvkit/fixtures";
import { tempDir } from "../../support/run_deno.ts";

export interface Subject {
  key(group: string, name: number | string): never;
  under(group: string): never;
  verbs: kit.RedisBulk;
  collect?(): Promise<void>;
  /** The entries of a full batch, unless that is 1,000. */
  batch?: number;
}

function onKv(kv: Deno.Kv): Subject {
  const verbs = {
    multiSet: (entries: never, options = {}) => kit.multiSet(entries, { ...options, kv }),
    multiGet: async (keys: never, options = {}) =>
      (await kit.multiGet(keys, { ...options, kv })).map(({ value }) => value),
    multiDelete: (what: never, options = {}) => kit.multiDelete(what, { ...options, kv }),
    count: (selector: never, options = {}) => kit.count(selector, { ...options, kv }),
    countAll: (options = {}) => kit.countAll({ ...options, kv }),
    wipe: (options = {}) => kit.wipe({ ...options, kv }),
  };
  return {
    key: (group, name) => [group, name] as never,
    under: (group) => ({ prefix: [group] }) as never,
    verbs: verbs as never,
  };
}

function onRedis(verbs: kit.RedisBulk): Subject {
  return {
    key: (group, name) => `${group}:${name}` as never,
    under: (group) => ({ prefix: `${group}:` }) as never,
    verbs,
  };
}

export const SUBJECTS: Record<string, (own: AsyncDisposableStack) => Promise<Subject>> = {
  "Deno KV file": async (own) => {
    const path = `${own.use(await tempDir()).path}/kv.db`;
    // A file store collects expired entries once a minute, and whenever it is opened.
    const collect = async () => {
      using other = await Deno.openKv(path);
      await other.get(["any"]);
    };
    return { ...onKv(own.use(await Deno.openKv(path))), collect };
  },
  "Deno KV remote": async (own) => ({
    ...onKv(own.use(await fixtures.startRemoteKv()).kv),
    // A receipt takes the last place.
    batch: 999,
  }),
  Valkey: async (own) => onRedis(own.use(await fixtures.startValkey()).client),
  "Valkey with keyPrefix": async (own) => {
    const { client } = own.use(await fixtures.startValkey());
    await client.set("app1:user:1", "another app's");
    own.defer(async () => assert.equal(await client.get("app1:user:1"), "another app's"));
    return onRedis(own.use(client.duplicate({ keyPrefix: "app[1]:" })));
  },
  "Valkey.Cluster": async (own) => onRedis(own.use(await fixtures.startValkeyCluster()).client),
  Upstash: async (own) => onRedis(own.use(await fixtures.startUpstash()).client),
};

// Databases of one's own, which the suite wipes. docs/internals/releasing.md says how to name them.
const SCRATCH: Record<string, (url: string, own: AsyncDisposableStack) => Promise<Subject>> = {
  KVKIT_SCRATCH_KV_URL: async (url, own) => onKv(own.use(await Deno.openKv(url))),
  KVKIT_SCRATCH_VALKEY_URL: (url, own) => Promise.resolve(onRedis(own.use(new kit.Valkey(url)))),
  KVKIT_SCRATCH_UPSTASH_URL: (baseURL) => {
    const token = Deno.env.get("KVKIT_SCRATCH_UPSTASH_TOKEN")!;
    return Promise.resolve(
      onRedis(new kit.UpstashRedis({ baseURL, auth: { type: "BEARER", token } })),
    );
  },
};
for (const [variable, open] of Object.entries(SCRATCH)) {
  const url = Deno.env.get(variable);
  if (url) SUBJECTS[`scratch database in ${variable}`] = (own) => open(url, own);
}
