// The port between the rule of in_sync.ts and the servers. real_servers.ts is behind it in a
// program, and a model in the simulation.
import type { Link, Survey } from "../../../../redis/replication.ts";

export interface Clock {
  /** Milliseconds, which go on while the process is suspended. */
  now(): number;
  sleep(ms: number): Promise<void>;
}

/** The primary and the database at one moment. */
export interface Status {
  /** The replication id, which changes when a server restarts or is promoted. */
  history: string;
  /** How far that history has come. */
  offset: number;
  /** The primary's clock. */
  time: number;
  /** Undefined if the server hides its INFO. */
  links?: Link[];
  /** How many syncs the primary has begun, full or partial. */
  syncs: number;
  /** Whether it has had a replica lately. */
  hasBacklog: boolean;
  /** Whether there is no sign of a replica, or no way to wait for one. */
  isAlone: boolean;
  log: { isSyncing: boolean; bufferedBytes: number; size: number };
  /** The database's version, and the newest that any client has found safe. */
  version: number;
  safeVersion: number;
  /** Whether the client that committed last will raise `safeVersion`, which kvkit 0.3 does not. */
  writerVouches?: boolean;
  /** The in-sync set as the database stores it, or "". */
  stored: string;
}

export interface Probe {
  status: Status;
  /** For each receipt that was asked about, whether the primary had it. */
  found?: boolean[];
  /** What came of the wait for replicas, unless there could be none. */
  waited?: { acknowledged: number; links?: Link[] };
}

/** What a server says of itself. */
export interface OwnAccount {
  history: string;
  offset: number;
  /** Whether it has never followed a primary, and holds no data of its own. */
  isNew: boolean;
  /** It has followed no primary for at least this long. */
  unlinkedMs: number;
}

/** Every call rejects once the client has left this primary. */
export interface Servers {
  readonly hasVoters: boolean;
  /** Runs before anything that the client sends afterwards. */
  look(): Promise<Status>;
  /** Takes the status, writes, and waits a moment for this many replicas to have that write. */
  probe(history: string, receipts: string[], replicas: number): Promise<Probe>;
  /** Replaces the set of `status`. It is "stale" if that or the history has changed since. */
  store(status: Status, set: string): Promise<"stored" | "stale" | "refused">;
  /** Asks the voters now. `names` are the servers that the set knows. */
  survey(status: Status, names: string[]): Promise<Survey>;
  /** Asks another server directly. */
  ask(name: string): Promise<OwnAccount | undefined>;
  /** Tells other clients, soon, that this version is safe. */
  noteSafe(history: string, version: number): void;
  /** Keeps the handle open for work that no call waits for. */
  track(work: Promise<unknown>): void;
}
