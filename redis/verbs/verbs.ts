// The code of a client's bulk methods. Each takes a RedisStore, and then the method's parameters.
export { countPrefixes } from "../entries/count_prefixes.ts";
export { listEntries } from "../entries/list_entries.ts";
export { deleteEntry, getEntry, setEntry } from "../entries/one_entry.ts";
export { exportEntries } from "../export/export_entries.ts";
export { importEntries } from "../export/import_entries.ts";
export { count, countAll } from "./count.ts";
export { multiDelete, wipe } from "./multi_delete.ts";
export { multiGet } from "./multi_get.ts";
export { multiSet } from "./multi_set.ts";
export { withSpan } from "./with_span.ts";
