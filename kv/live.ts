export { openKv } from "./open_kv.ts";
