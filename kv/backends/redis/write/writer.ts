import { cutByWeight } from "../../../../core/chunk.ts";
import { kindOf } from "../../../../core/failure.ts";
import { pause } from "../../../../core/timers.ts";
import { forCallsOf, rememberCalls } from "../../../../core/telemetry/shared_request.ts";
import { text } from "../../../../redis/bytes.ts";
import type { RedisStore } from "../../../../redis/store.ts";
import { notU64 } from "../../../database/arithmetic.ts";
import type { Arithmetic, Commit, CommitOutcome } from "../../../database/backend.ts";
import { KvStoreError } from "../../../database/kv_store_error.ts";
import { TickBatch, type Waiting } from "../../../database/tick_batch.ts";
import type { Database } from "../database.ts";
import { STAMP_LENGTH } from "../layout.ts";
import { COMMIT, headerWords } from "../lua/commit.ts";
import { noticeOf } from "../watch/notices.ts";
import {
  encodeBatch,
  type EncodedBatch,
  isCheck,
  type Step,
  toSteps,
  weigh,
} from "./commit_steps.ts";
import type { Sweeper } from "./sweeper.ts";
import { LostRaces, parseTurn, type Turn } from "./turns.ts";

/** Finds a commit that was applied, in the last part of the script's result. */
const HAS_STAMP = new RegExp(`[0-9a-f]{${STAMP_LENGTH}}[^ ]*$`);

interface BatchReply {
  /** One for each commit. */
  outcomes: string[];
  turn?: Turn;
}

type Write = Waiting<Step[], CommitOutcome>;

/** Sends the commits of one tick as one script call, which is safe to send again. */
export class Writer {
  readonly #database: Database;
  readonly #sweeper: Sweeper;
  readonly #writes = new TickBatch<Step[], CommitOutcome>((writes) => {
    for (const run of cutByWeight(writes, ({ request }) => weigh(request))) this.#send(run);
  });
  readonly #lostRaces = new LostRaces();
  #lastVersion = "0";
  /** As of the last reply. */
  #openSnapshots: string[] = [];

  constructor(database: Database, sweeper: Sweeper) {
    this.#database = database;
    this.#sweeper = sweeper;
  }

  /** Its arithmetic must be on KvU64 operands. */
  commit(commit: Commit): Promise<CommitOutcome> {
    return this.#writes.add(rememberCalls(toSteps(commit)));
  }

  flush(): void {
    this.#writes.flush();
  }

  async #send(writes: Write[]): Promise<void> {
    try {
      const batch = encodeBatch(this.#database.layout, writes.map(({ request }) => request));
      const sweeping = this.#sweeper.sweepIfDue();
      const reply = await forCallsOf(writes, () => this.#run(batch));
      if (sweeping) await sweeping;
      this.#settle(writes, reply);
    } catch (error) {
      if (error instanceof KvStoreError && error.code === "ROLLED_BACK") {
        // One call reports it, and the others go on.
        if (writes.length > 1) this.#send(writes.slice(1));
        return writes[0].reject(error);
      }
      // A server that is full of expired entries takes no commit until they are swept.
      if (["full", "too-large"].includes(kindOf(error))) this.#database.onNextExpiry(0);
      // It does take deletes, when they come without the other commits of their tick.
      const deletes = new Set(kindOf(error) === "full" ? writes.filter(onlyDeletes) : []);
      if (deletes.size === writes.length) deletes.clear();
      if (deletes.size > 0) this.#send([...deletes]);
      for (const write of writes) if (!deletes.has(write)) write.reject(error);
    }
  }

  async #run(batch: EncodedBatch): Promise<BatchReply> {
    const { store, layout } = this.#database;
    const notice = noticeOf(batch.changed);
    const send = !store.isUpstash ? store.send : publishing(store, [
      ...notice ? [[layout.entriesChannel, notice]] : [],
      ...batch.enqueues ? [[layout.queueChannel, "1"]] : [],
    ]);
    const attempt = async (ticket: string) => {
      while (true) {
        // Upstash lets a script use only the keys that it declares. Valkey takes any of the slot's.
        const declared = store.isUpstash ? this.#openSnapshots : [];
        const keys = batch.keys.concat(layout.snapshotKeys(declared));
        const words = headerWords({
          lastVersion: this.#lastVersion,
          salt: Math.floor((1 + Math.random()) * 0x10000).toString(16).slice(1),
          channelStem: store.isUpstash ? "" : layout.stem,
          notice,
          declaredSnapshots: store.isUpstash ? declared.join() : "*",
          turnRequest: this.#lostRaces.turnRequest(batch.checked),
          plan: batch.plan,
        }).concat(batch.words, ticket);
        const reply = await COMMIT.run(store, keys, words, send);
        if (reply === null || Array.isArray(reply)) return reply;
        this.#openSnapshots = text(reply).split(",");
      }
    };
    const result = await this.#database.write(attempt, (result) => HAS_STAMP.test(result));
    const [nextExpiry, snapshots, turn, outcomes] = result.split(" ");
    this.#database.noteNextExpiry(nextExpiry);
    this.#openSnapshots = snapshots ? snapshots.split(",") : [];
    return { outcomes: outcomes.split(","), turn: parseTurn(turn) };
  }

  #settle(writes: Write[], { outcomes, turn }: BatchReply): void {
    const [failed, applied]: [Write, CommitOutcome][][] = [[], []];
    const [lost, won] = [new Set<number>(), [] as number[]];
    outcomes.forEach((outcome, index) => {
      const write = writes[index];
      if (outcome.startsWith("check")) {
        const places = outcome.split("-").slice(1).map(Number);
        failed.push([write, places]);
        // A check for a missing key is no race: it fails for as long as the key exists.
        for (const { kind, word, hash } of places.map((at) => write.request[at])) {
          if (kind === "check" && word) lost.add(hash!);
        }
      } else if (outcome.length !== STAMP_LENGTH) write.reject(notU64(outcome as Arithmetic));
      else {
        if (outcome > this.#lastVersion) this.#lastVersion = outcome.slice(0, -4);
        applied.push([write, outcome]);
        for (const { kind, hash } of write.request) if (isCheck(kind)) won.push(hash!);
      }
    });
    this.#lostRaces.note(lost, won);
    const held = turn && !this.#lostRaces.isStarving(turn.hash) ? turn : undefined;
    let turnEnds: Promise<void> | undefined;
    // Failed commits are resolved first, so that in the next round their callers are ahead of the
    // winner.
    for (const [{ request, resolve }, outcome] of failed.concat(applied)) {
      if (!held || !request.some(({ kind, hash }) => isCheck(kind) && hash === held.hash)) {
        resolve(outcome);
      } else (turnEnds ??= pause(held.ms, this.#database.closed)).then(() => resolve(outcome));
    }
  }
}

function onlyDeletes({ request }: Write): boolean {
  return request.at(-1)?.kind === "delete" &&
    request.every(({ kind }) => kind === "delete" || kind === "check");
}

/** Upstash documents no PUBLISH inside a script, so there it follows in the same request. */
function publishing(store: RedisStore, notices: string[][]): RedisStore["send"] {
  return async (command) => {
    const reply = store.send(command);
    await Promise.allSettled([
      reply,
      ...notices.map((notice) => store.send(["PUBLISH", ...notice])),
    ]);
    return await reply;
  };
}
