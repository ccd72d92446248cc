/** Learns the state of a queue from commands that its listener sends anyway. */
export interface Survey {
  /** Whether the next poll should read the queue's first scores in place of its usual question. */
  readonly isWanted: boolean;
  /** How many of the first scores to read. */
  readonly size: number;
  /** Takes the scores in their order. Gives whether the first is another than before. */
  saw(scores: number[], claim?: { serverTime: number; claimed: number }): boolean;
}
