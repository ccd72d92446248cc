/**
 * A toolkit for Deno programs that keep their data in a key-value store. It has three parts: `/kv`
 * runs `Deno.Kv` on Valkey and Upstash, and backs up, copies and migrates any Deno KV store.
 * `/upstash` and `/valkey` are clients for those servers.
 *
 * This entry point has all three. It loads iovalkey, which needs `--allow-env`, so import `/kv` or
 * `/upstash` to load less.
 *
 * @module
 */
export * from "./kv/mod.ts";
export * from "./upstash/mod.ts";
export * from "./valkey/mod.ts";
export { copy } from "./copy.ts";
export { diff } from "./diff.ts";
