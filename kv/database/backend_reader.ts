import { MAX_READ_RANGES } from "./limits.ts";
import { type Capabilities, liveSnapshot, type StoreReader } from "./reader.ts";
import { type Backend, readInFull } from "./backend.ts";

/** A reader over any back end. By default that is far away, and hides expiry. */
export function backendReader(
  backend: Pick<Backend, "read">,
  capabilities: Partial<Capabilities> = {},
): StoreReader {
  const reader: StoreReader = {
    capabilities: {
      rawValues: true,
      showsExpiry: false,
      commitsOnce: true,
      parallelReads: true,
      keysPerRead: MAX_READ_RANGES,
      ...capabilities,
    },
    read: (ranges) => readInFull(backend, ranges),
    snapshot: () => liveSnapshot(reader),
  };
  return reader;
}
