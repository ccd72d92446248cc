/** The primary that holds one key, for as long as the client keeps one connection to it. */
export interface Primary {
  /** Whether the sentinels or the cluster know of a replica, be that down for now. */
  hasReplicas(): Promise<boolean>;
  /** Remembers the replicas in the text of its INFO, so that one that leaves is missed. */
  noteInfo(info: string): void;
  /**
   * Call it right after sending a write, so that the wait for replicas starts along with it.
   * `proof` is a command that gives 0 on a server that lacks the write, and else writes and gives 1.
   */
  expect(proof: [name: string, ...string[]]): Confirm;
}

/**
 * Resolves once no failover can lose the write, and else rejects with the reason, at `deadline` at
 * the latest. `info` is what INFO said of replication as the write ran, or "" if the server hid it.
 */
export type Confirm = (info: string, deadline: number) => Promise<void>;
