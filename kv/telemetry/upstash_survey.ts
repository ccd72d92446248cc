import { NEVER } from "../backends/redis/lua/shared.ts";
import { UNWRITTEN } from "../backends/redis/queue/message.ts";
import type { Survey } from "../backends/redis/queue/survey.ts";
import { timing } from "../backends/redis/timing.ts";
import type { QueueReading, QueueSource } from "./queue_gauges.ts";

const MOST_SCORES = 1000;
/** So few scores weigh so little that every claim brings them. */
const FEW_SCORES = 100;

/**
 * Upstash bills each command, so its queue is never counted. Commands that a listener sends anyway
 * read the queue's first scores, which tell when each message is due.
 */
export class UpstashSurvey implements Survey, QueueSource {
  isWanted = true;
  /** How many messages this handle's handlers have. */
  running = 0;
  /** Without those of the messages that were running here. */
  #scores?: number[];
  #first?: number;
  #serverAheadMs = 0;

  get size(): number {
    return this.isWanted || this.#scores!.length < FEW_SCORES ? MOST_SCORES : 1;
  }

  saw(scores: number[], claim?: { serverTime: number; claimed: number }): boolean {
    const isNews = this.#first !== scores[0];
    this.#first = scores[0];
    if (claim) this.#serverAheadMs = claim.serverTime - Date.now();
    // A claim that was asked for one score has no news of the others.
    if (scores.length === 1 && scores[0] < NEVER) return isNews;
    this.isWanted = false;
    // A running message is due when its lease ends, like one that is delayed until then.
    const now = Date.now() + this.#serverAheadMs;
    const leased = scores.filter((score) => score > now && score <= now + timing.lease + 1000);
    const end = scores.lastIndexOf(leased.at(-1)!) + 1;
    const own = Math.min(leased.length, this.running + (claim?.claimed ?? 0));
    this.#scores = scores.toSpliced(end - own, own).filter((score) => score < NEVER);
    return isNews;
  }

  latest(): QueueReading | undefined {
    this.isWanted = true;
    const scores = this.#scores;
    if (!scores) return;
    const now = Date.now() + this.#serverAheadMs;
    const waiting = scores.filter((score) => score <= now).length;
    const failed = scores.filter((score) => score >= UNWRITTEN).length;
    return {
      counts: { waiting, delayed: scores.length - waiting - failed, running: this.running, failed },
      oldestDueAt: waiting > 0 ? scores[0] - this.#serverAheadMs : undefined,
    };
  }
}
