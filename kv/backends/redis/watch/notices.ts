// A notice is the pub/sub message that announces a commit. The database is also polled, so a lost
// notice only causes a delay.
import { text } from "../../../../redis/bytes.ts";
import type { Database } from "../database.ts";
import { Alarm, type Ring } from "./alarm.ts";
import { type ChannelListener, type SendPoll, Subscriptions } from "./subscriptions.ts";

const EVERY_KEY = "*";
const MOST_NAMED = 100;
const POLLS_PER_COUNT = 4;

/** What a commit publishes: the hashes of the keys that it changes, if they are known and few. */
export function noticeOf(hashes: number[] | undefined): string {
  return hashes && hashes.length <= MOST_NAMED ? hashes.join() : EVERY_KEY;
}

/** The alarms of one handle on one channel. */
interface Group extends ChannelListener {
  alarms: Set<Alarm>;
}

/** Wakes a database's watches and listeners when something may have changed. */
export class Notices {
  readonly #database: Database;
  /** By channel. */
  readonly #groups = new Map<string, Group>();
  #lastPolled?: string;
  #lastCount?: string;
  #isPolling = false;

  constructor(database: Database) {
    this.#database = database;
    database.closed.addEventListener("abort", () => {
      this.#ringAll("maybe");
      for (const channel of this.#groups.keys()) this.#leave(channel);
    });
  }

  get pollMs(): number {
    return this.#subscriptions.pollMs;
  }

  get #subscriptions(): Subscriptions {
    return Subscriptions.of(this.#database.store);
  }

  /** An alarm for commits that may have changed a key with one of these hashes. */
  forKeys(hashes: number[]): Alarm {
    return this.#add(this.#database.layout.entriesChannel, hashes);
  }

  /** An alarm for whatever may have made a message due sooner. */
  forQueue(): Alarm {
    return this.#add(this.#database.layout.queueChannel);
  }

  #add(channel: string, hashes?: number[]): Alarm {
    const alarm = new Alarm(async () => {
      const alarms = this.#groups.get(channel)?.alarms;
      if (alarms?.delete(alarm) && alarms.size === 0) await this.#leave(channel);
    }, hashes);
    if (this.#database.closed.aborted) alarm.ring();
    else (this.#groups.get(channel) ?? this.#join(channel)).alarms.add(alarm);
    return alarm;
  }

  #join(channel: string): Group {
    const alarms = new Set<Alarm>();
    const group: Group = {
      alarms,
      hear: (notice) => {
        // A database that is flushed and made again may look as it did at the last poll.
        if (notice !== undefined) this.#lastPolled = undefined;
        ring(alarms, notice);
      },
      poll: (send, round) => void this.#database.track(this.#poll(send, round)),
    };
    this.#groups.set(channel, group);
    this.#subscriptions.add(channel, group);
    return group;
  }

  #leave(channel: string): Promise<void> {
    const group = this.#groups.get(channel)!;
    this.#groups.delete(channel);
    return this.#database.track(this.#subscriptions.delete(channel, group));
  }

  /**
   * One plain command, since Upstash bills each that a script runs. Every commit raises `version`,
   * and whatever else makes a message due sooner raises `wakes`. A full Upstash may take a delete
   * and refuse the new version, so there some polls count the keys instead.
   */
  async #poll(send: SendPoll, round: number): Promise<void> {
    if (this.#isPolling) return;
    if (this.#surveys(round)) return await this.#survey(send);
    const { store, layout: { fixedKeys: [meta, index], entriesChannel } } = this.#database;
    const counts = store.isUpstash && round % POLLS_PER_COUNT === 0 &&
      this.#groups.has(entriesChannel);
    this.#isPolling = true;
    const reply = await send(
      store,
      counts ? ["ZCARD", index] : ["HMGET", meta, "format", "version", "wakes"],
    ).then((reply) => [reply].flat(), () => []);
    this.#isPolling = false;
    // A fault, or a database that is gone, is for the waiters' own calls to report.
    const found = reply[0] ? reply.map(text).join() : undefined;
    if (found !== undefined && found === (counts ? this.#lastCount : this.#lastPolled)) return;
    this.#lastCount = counts ? found : undefined;
    if (!counts) this.#lastPolled = found;
    this.#ringAll("polled");
  }

  /** Whether to read the queue's scores instead. They serve no watch, so beside one that is rare. */
  #surveys(round: number): boolean {
    const { survey, layout: { queueChannel, entriesChannel } } = this.#database;
    return !!survey?.isWanted && this.#groups.has(queueChannel) &&
      (!this.#groups.has(entriesChannel) || round % POLLS_PER_COUNT === 2);
  }

  async #survey(send: SendPoll): Promise<void> {
    const { store, survey, layout: { queueKey, queueChannel } } = this.#database;
    this.#isPolling = true;
    const reply = await send(store, ["ZRANGE", queueKey, "0", `${survey!.size - 1}`, "WITHSCORES"])
      .then((reply) => [reply].flat(), () => []);
    this.#isPolling = false;
    const scores = reply.filter((_, at) => at % 2 === 1).map((score) => Number(text(score)));
    if (scores.length > 0 && !survey!.saw(scores)) return;
    this.#groups.get(queueChannel)?.alarms.forEach((alarm) => alarm.ring("polled"));
  }

  #ringAll(reason: Ring): void {
    for (const { alarms } of this.#groups.values()) alarms.forEach((alarm) => alarm.ring(reason));
  }
}

function ring(alarms: Set<Alarm>, notice: string = EVERY_KEY): void {
  const named = notice === EVERY_KEY ? undefined : new Set(notice.split(","));
  for (const alarm of alarms) {
    if (!named || !alarm.hashes) alarm.ring();
    else if (alarm.hashes.some((hash) => named.has(hash))) alarm.ring("named");
  }
}
