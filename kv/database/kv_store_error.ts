/** Why a `Deno.Kv` on a server cannot give an answer. */
export type KvStoreErrorCode =
  | "OUTCOME_UNKNOWN"
  | "ROLLED_BACK"
  | "DATABASE_GONE"
  | "NOT_DURABLE"
  | "UNSUPPORTED_SERVER"
  | "EVICTING_SERVER"
  | "DAMAGED"
  | "NEWER_FORMAT"
  | "UNAVAILABLE"
  | "UNAUTHORIZED"
  | "REFUSED"
  | "INVALID_RESPONSE"
  | "SNAPSHOT_LOST";

/**
 * A failure that only a `Deno.Kv` on Valkey, Upstash or a KV Connect server has. All others are
 * Deno's own, or the client's.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { openKv } from "@scope/kvkit/kv";
 *
 * await using cache = await startValkey({ config: ["maxmemory-policy allkeys-lru"] });
 * await assert.rejects(openKv(cache.client), { name: "KvStoreError", code: "EVICTING_SERVER" });
 * ```
 */
export class KvStoreError extends Error {
  /** Always "KvStoreError". */
  override name = "KvStoreError";
  /** The kind of failure. */
  readonly code: KvStoreErrorCode;
  /** True when a commit was sent and could not be confirmed. It applied once, or not at all. */
  readonly outcomeUnknown: boolean;

  /** Makes an error of the kind `code`. */
  constructor(code: KvStoreErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.outcomeUnknown = code === "OUTCOME_UNKNOWN";
  }
}
