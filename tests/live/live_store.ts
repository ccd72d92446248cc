import type { MultiResult } from "@scope/kvkit";

/** A key, or a prefix of keys, in a form that suits every store. */
export type Path = string[];
export type Entry = [path: Path, value: string];
export type Result = MultiResult<unknown>;

/** Any store behind one face: kvkit's verbs, and plain commands to set a scene and to judge it. */
export interface LiveStore {
  kind: "kv" | "redis";
  /** The `Deno.Kv` or the client. */
  handle: never;
  key(path: Path): never;
  under(prefix: Path): never;

  multiSet(entries: Entry[], options?: { expireIn?: number }): Promise<Result>;
  multiGet(paths: Path[]): Promise<unknown[]>;
  multiDelete(keysOrSelector: never): Promise<Result>;
  count(prefix: Path): Promise<number>;
  countAll(): Promise<number>;
  wipe(): Promise<Result>;
  exportEntries(prefix: Path): ReadableStream<Uint8Array>;
  importEntries(backup: Uint8Array): Promise<Result>;
  /** The keys, by the store's own iterator. Upstash's is a plain SCAN, and no bulk verb. */
  scan?(prefix: Path): Promise<unknown[]>;

  /** Replaces a record atomically. On Redis it is a hash of over a megabyte, which could be torn. */
  putRecord(path: Path, version: number, expireIn?: number): Promise<void>;
  /** A record's version, null if there is none, or else a description of the damage. */
  readRecord(path: Path): Promise<number | string | null>;
  /** Whether a copy or an export of this store knows when its entries expire. */
  revealsExpiry: boolean;
  /** An empty store of the same kind that nothing disturbs. */
  peer(own: AsyncDisposableStack): Promise<LiveStore>;
}

/** Something that happens to a store while kvkit works on it. */
export interface Hazard {
  /** Runs once before the calls. */
  prepare?(): Promise<unknown>;
  /** Runs beside the calls, again and again until they have ended, or `most` times. */
  strike(draw: (limit: number) => number): Promise<unknown>;
  most?: number;
  /** A call that changes nothing is made again until there have been so many strikes. */
  least?: number;
  /** Runs after the last strike, and checks that the hazard was real. */
  settle?(): Promise<unknown>;
  /** Whether a call that writes to the store may fairly fail. */
  failsWrites?: boolean;
  /** Whether it adds keys of its own. */
  addsKeys?: boolean;
  /** Whether keys that have an expiry may vanish early. */
  evicts?: boolean;
}

/** A running store, and the hazards that it can meet. */
export interface Subject {
  store: LiveStore;
  hazards: Record<string, Hazard>;
}
