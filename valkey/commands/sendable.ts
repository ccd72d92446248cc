import type { Command } from "iovalkey";
import type { Timer } from "../../core/timers.ts";

/** A command, with what its connection notes on it. */
export interface Sendable extends Pick<Command, "name" | "args" | "promise" | "isReadOnly"> {
  resolve(reply: unknown): unknown;
  reject(error: Error): void;
  /** The form of strings in its one reply. iovalkey's own commands lack this, and take bytes. */
  readonly takes?: "text" | "bytes";
  /** Encodes a command that has no `takes`. */
  toWritable?: Command["toWritable"];
  /**
   * Sees each reply and error first, while the command is the oldest in flight. It keeps one by
   * giving "taken", or "last" if the command expects no more.
   */
  intercept?(reply: unknown): "taken" | "last" | undefined;
  /** When a blocking command that is sent in slices has waited as long as it asked. */
  blocksUntil?: number;
  /** Why it must not be written: a bad argument, or `commandTimeout`. */
  withdrawn?: Error;
  /** Kept only under `commandTimeout`. */
  written?: boolean;
  /** Runs while `commandTimeout` does. */
  timer?: Timer;
  resends?: number;
  /** How often `reconnectOnError` has had it sent again. A MULTI counts for its transaction. */
  refusals?: number;
  /** True once a cluster has had it. */
  routed?: boolean;
  transaction?: Transaction;
  /** The database that it runs on, whichever the client has selected since. */
  database?: number;
  /** How long it may stay unanswered, in the place of the client's own limits. */
  timeoutMs?: number;
  /** Only a script of `defineCommand` has this. */
  definedScript?: { onlyReads: boolean };
  /** True for a `RedisStore`'s command: it goes to a master, and never joins a transaction. */
  fromStore?: boolean;
  /** Telemetry has seen it, and given it a span if it needs one. */
  isSeen?: boolean;
}

/** One MULTI block, as far as it has been written. */
export interface Transaction {
  /** MULTI comes first. */
  commands: Sendable[];
  /** False while running it twice would be harmless. */
  writes: boolean;
  /** True once its EXEC is written. */
  committed: boolean;
  /** True if it leans on a WATCH, which ends with its connection. */
  watched: boolean;
  /** What the server refused first. After one of its commands, EXEC is certain to fail. */
  refusal?: "multi" | "command";
  /** True once it waits to be sent anew, whole. */
  superseded?: boolean;
  /** Why it must not commit: one of its commands was left out. */
  spoiled?: Error;
  /** The database that it selects. */
  database?: number;
}

/** Binary data that is sent as it is, as a key or a value. */
export type Bytes = ArrayBufferView | ArrayBufferLike;
