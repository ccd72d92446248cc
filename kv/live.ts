export type { RedisBulk } from "../core/redis/types.ts";
export { KvStoreError, type KvStoreErrorCode } from "./engine/kv_store_error.ts";
export { type KvHandler, kvHandler, type KvHandlerOptions } from "./kv_handler.ts";
export { openKv, type OpenKvOptions } from "./open_kv.ts";
