// The code of a client's bulk methods. Each takes a RedisStore, and then the method's parameters.
import { traced } from "../../core/telemetry/bulk.ts";
import { type Context, otel } from "../../core/telemetry/otel.ts";
import type { RedisStore } from "../store.ts";

export { exportEntries } from "../export/export_entries.ts";
export { importEntries } from "../export/import_entries.ts";
export { count, countAll, countPrefixes } from "./count.ts";
export { deleteEntry, getEntry, listEntries, setEntry } from "./entries.ts";
export { multiDelete, multiGet, multiSet, wipe } from "./multi_key.ts";

/**
 * A bulk method's parameters, with options that make it a span. `context` is its caller's, which is
 * no longer the active one if the method's code had to load.
 */
export function withSpan(
  name: string,
  parameters: never[],
  optionsAt: number,
  { client }: RedisStore,
  context?: Context,
): never[] {
  const { [optionsAt]: options = {} } = parameters as object[];
  const trace = () => traced(name, options, client);
  return Object.assign([...parameters], {
    [optionsAt]: context ? otel!.context!.with(context, trace) : trace(),
  });
}
