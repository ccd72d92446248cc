import { kindOf } from "../../../../core/failure.ts";
import { unlessAborted } from "../../../../core/promises.ts";
import { monotonicNow } from "../../../../core/timers.ts";
import { text } from "../../../../redis/bytes.ts";
import type { RawReply } from "../../../../redis/store.ts";
import {
  crashError,
  type Delivery,
  FAILED_KEPT,
  MOST_CRASHES,
  type QueueListener,
  SUSPECT_CRASHES,
} from "../../../database/queue.ts";
import type { Database } from "../database.ts";
import type { WriteGuard } from "../durability/durability.ts";
import { type Held, Leases } from "./leases.ts";
import { CLAIM, MOST_PER_SCRIPT } from "../lua/queue.ts";
import { FAILED, fromMessageRecord, parseStatus, UNWRITTEN } from "./message.ts";
import type { MessageStore } from "./message_store.ts";
import { Alarm } from "../watch/alarm.ts";
import type { Notices } from "../watch/notices.ts";
import { timing } from "../timing.ts";

/** A listener takes no more while the server refuses this many of its outcomes. */
const MOST_UNSETTLED = 100;
/** No claim is tried if, by this process's clock, the next message is further away than this. */
const CLOCK_TOLERANCE_MS = 60_000;

/** The messages of one claim, and its wait for the replicas. */
interface Claim {
  found: Held[];
  whenSafe?(deadline: number): Promise<void> | undefined;
}

/** Claims messages on a server, and runs those alone that are suspected of killing a worker. */
export class Listener implements QueueListener {
  readonly #database: Database;
  readonly #messages: MessageStore;
  readonly #notices: Notices;
  readonly #leases: Leases;
  /**
   * Only this listener rings it, until the first wait for new messages subscribes to the queue's
   * channel.
   */
  #alarm = new Alarm(() => Promise.resolve());
  #isSubscribed = false;
  /** Times are those of `performance.now()`. */
  #nextDueAt = 0;
  #serverClockAhead = 0;
  #suspect?: { id: string; aloneUntil: number };
  #ended?: Promise<void>;

  constructor(database: Database, messages: MessageStore, notices: Notices) {
    this.#database = database;
    this.#messages = messages;
    this.#notices = notices;
    this.#leases = new Leases(database, messages);
    database.closed.addEventListener("abort", this.#onClose);
  }

  async dequeue(most: number, stop: AbortSignal, waits: boolean): Promise<Delivery[]> {
    if (waits && !this.#isSubscribed) {
      this.#isSubscribed = true;
      this.#alarm = this.#notices.forQueue();
    }
    if (!waits && !await this.#mayHaveWork()) return [];
    while (true) {
      await this.#waitUntil(() => !this.#isSuspectRunning(), this.#suspect?.aloneUntil ?? 0, stop);
      if (waits) await this.#waitForWork(stop);
      if (stop.aborted) return [];
      const taking = this.#take(most, stop);
      const deliveries = await (waits ? this.#database.despiteOutage(taking) : taking);
      if (!deliveries) this.#nextDueAt = monotonicNow() + this.#notices.pollMs;
      else if (deliveries.length > 0) return deliveries;
      else if (!waits && this.#nextDueAt > monotonicNow()) return [];
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#end(0);
  }

  /** Handlers that outlive the store keep their messages for one more lease. */
  readonly #onClose = () => void this.#end(timing.lease);

  async #end(delay: number): Promise<void> {
    this.#database.closed.removeEventListener("abort", this.#onClose);
    await (this.#ended ??= this.#database.track(Promise.all([
      this.#leases.end(delay),
      this.#alarm[Symbol.asyncDispose](),
    ])));
  }

  /**
   * The queue's lowest score, read with one command. A claim runs several, and Upstash bills each.
   */
  async #peek(): Promise<number> {
    const { store, layout } = this.#database;
    const peek = () => store.send(["ZRANGE", layout.queueKey, "0", "0", "WITHSCORES"]);
    // A fault, or a queue that is gone, is for the claim to report.
    const [, score = 0] = await this.#database.run(peek).catch(() => []) as RawReply[];
    return Number(text(score));
  }

  async #mayHaveWork(): Promise<boolean> {
    if (this.#leases.size > 0) return true;
    const score = await this.#peek();
    return score < Date.now() + CLOCK_TOLERANCE_MS || needsTidying(score);
  }

  async #waitForWork(stop: AbortSignal): Promise<void> {
    const timeLeft = () => stop.aborted ? 0 : this.#nextDueAt - monotonicNow();
    while (timeLeft() > 0 && await this.#alarm.wait(timeLeft() + 1, stop) === "polled") {
      this.#nextDueAt = await this.#peek() - this.#serverClockAhead;
    }
  }

  /** Waits until a message is settled and `isDone` holds, but not past `deadline`. */
  async #waitUntil(isDone: () => boolean, deadline: number, stop: AbortSignal): Promise<void> {
    if (isDone()) return;
    this.#leases.onSettled = () => this.#alarm.ring();
    while (!isDone() && !stop.aborted && monotonicNow() < deadline) {
      await this.#alarm.wait(deadline - monotonicNow() + 1, stop);
      // The wait may have consumed the notice of a new message.
      this.#nextDueAt = 0;
    }
    this.#leases.onSettled = () => {};
  }

  #isSuspectRunning(): boolean {
    return this.#suspect !== undefined && this.#leases.has(this.#suspect.id);
  }

  /** One try. Whatever it gives, `#nextDueAt` then says when another is worth it. */
  async #take(most: number, stop: AbortSignal): Promise<Delivery[]> {
    this.#nextDueAt = monotonicNow() + this.#notices.pollMs;
    if (this.#leases.unsettled >= MOST_UNSETTLED) return [];
    const taken = await this.#database.repeat((_, deadline) => this.#hold(most, stop, deadline));
    const { crashes } = parseStatus(taken[0]?.status ?? "");
    if (crashes >= MOST_CRASHES && !stop.aborted) {
      const error = crashError(taken[0].id, crashes);
      this.#database.settings.onError(error);
      await this.#leases.deliver(taken[0]).finish(String(error));
      return [];
    }
    if (crashes >= SUSPECT_CRASHES) {
      // Neither wait lasts beyond a lease, or one handler that hangs would stop the queue.
      await this.#waitUntil(() => this.#leases.size === 1, monotonicNow() + timing.lease, stop);
      this.#suspect = { id: taken[0].id, aloneUntil: monotonicNow() + timing.lease };
    }
    if (!stop.aborted) return taken.map((held) => this.#leases.deliver(held));
    await this.#leases.release(taken.filter((held) => !held.isReleased), 0);
    return [];
  }

  /** Claims messages, and gives them once no failover can undo the claim or their commits. */
  async #hold(most: number, stop: AbortSignal, deadline: number): Promise<Held[]> {
    const { found, whenSafe } = await this.#claim(most).catch(async (cause): Promise<Claim> => ({
      found: await this.#takeWithoutLease(most, cause),
    }));
    // Their leases are renewed during the wait, or the next worker would count a crash for each.
    const taken = found.filter((held) => this.#leases.add(held));
    const safe = taken.length > 0 ? whenSafe?.(deadline) : undefined;
    if (!safe) return taken;
    return await unlessAborted(safe, stop).then(() => taken, async (error) => {
      await this.#leases.release(taken.filter((held) => !held.isReleased), 0);
      return stop.aborted ? [] : Promise.reject(error);
    });
  }

  async #claim(most: number): Promise<Claim> {
    const { survey } = this.#database;
    const skips = this.#isSuspectRunning();
    const words = [
      crypto.randomUUID(),
      `${Math.min(most, MOST_PER_SCRIPT)}`,
      `${timing.lease}`,
      skips ? "skip" : "",
    ];
    // Send the removals of finished messages first, so that no more are held than may run at once.
    this.#messages.flush();
    let guard: WriteGuard | undefined;
    const reply = await this.#messages.change(CLAIM, (isRepeat) => {
      guard = this.#database.durability.beginWrite();
      return [...words, isRepeat ? "again" : "", guard?.scope ?? "", `${survey?.size ?? 1}`];
    });
    const [firstScores, now, ...rest] = (reply as RawReply[]).map(text);
    const scores = firstScores.split(" ").map(Number);
    const status = rest.pop()!;
    const claimed: Held[] = [];
    for (let at = 0; at < rest.length; at += 3) {
      claimed.push({ id: rest[at], status: rest[at + 1], record: fromMessageRecord(rest[at + 2]) });
    }
    survey?.saw(scores, { serverTime: Number(now), claimed: claimed.length });
    this.#serverClockAhead = Number(now) - monotonicNow();
    // Suspects that were passed over are still due.
    if (!skips || claimed.length > 0) this.#nextDueAt = scores[0] - this.#serverClockAhead;
    if (claimed.length > 0 || needsTidying(scores[0])) this.#leases.tidyIfDue();
    return { found: claimed, whenSafe: (deadline) => guard?.wait(status, deadline) };
  }

  /**
   * A full Upstash takes only reads and deletes, so nothing can be claimed there. Messages are then
   * read, and deleted once done. Workers choose at random, so that they seldom choose the same.
   */
  async #takeWithoutLease(most: number, cause: unknown): Promise<Held[]> {
    if (kindOf(cause) !== "full" && kindOf(cause) !== "too-large") throw cause;
    this.#leases.report(
      "The server is full, so messages run without a lease, and two workers may get the same one",
      cause,
    );
    // A message that is deleted during the read may still be in its reply.
    const settled = new Set<string>();
    this.#leases.onSettled = (id) => void settled.add(id);
    for await (const { rows } of this.#messages.scan(["-inf", "+0"], true)) {
      const free = rows.filter(({ id, status }) => {
        const { claim, crashes } = parseStatus(status);
        // No death can be counted now, so a message that has seen one waits for room.
        return !claim && crashes < SUSPECT_CRASHES && !this.#leases.has(id) && !settled.has(id);
      });
      if (free.length === 0) continue;
      this.#nextDueAt = 0;
      const first = most * Math.floor(Math.random() * free.length / most);
      return free.slice(first, first + most)
        .map(({ id, status, record }) => ({ id, status, record: fromMessageRecord(record) }));
    }
    return [];
  }
}

/** Whether the queue's lowest score is that of a failed message which calls for work. */
function needsTidying(score: number): boolean {
  return score >= UNWRITTEN && score < FAILED + Date.now() - FAILED_KEPT.ms;
}
