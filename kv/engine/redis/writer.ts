import { text } from "../../../core/redis/bytes.ts";
import type { RedisStore } from "../../../core/redis/store.ts";
import { MAX_COMMIT_BYTES, MAX_MUTATIONS } from "../../limits.ts";
import { notU64 } from "../arithmetic.ts";
import type { Arithmetic, Commit, CommitOutcome } from "../backend.ts";
import type { Database } from "./database.ts";
import { DeclaredKeys, hashOf, STAMP_LENGTH, toBody } from "./layout.ts";
import { COMMIT, HEADER_WORDS } from "./lua/commit.ts";
import { toMessageRecord } from "./message.ts";
import { noticeOf } from "./notices.ts";
import type { Sweeper } from "./sweeper.ts";
import { cutByWeight, TickBatch, type Waiting } from "./tick_batch.ts";

/** One step of the commit script. `hash` is its key's, if the script is to be told the shard. */
interface Step {
  kind: string;
  subject: string;
  hash?: number;
  word: string;
}

/** See the receipts in lua/commit.ts. */
interface Lane {
  id: string;
  batches: number;
}

type Write = Waiting<Step[], CommitOutcome>;

/** Sends the commits of one tick as one script call, which is safe to send again. */
export class Writer {
  readonly #database: Database;
  readonly #sweeper: Sweeper;
  readonly #writes = new TickBatch<Step[], CommitOutcome>((writes) => {
    for (const run of cutByWeight(writes, weigh)) {
      this.#send(run).catch((error) => run.forEach(({ reject }) => reject(error)));
    }
  });
  readonly #freeLanes: Lane[] = [];
  #lastVersion = "0";

  constructor(database: Database, sweeper: Sweeper) {
    this.#database = database;
    this.#sweeper = sweeper;
  }

  /** Its arithmetic must be on KvU64 operands. */
  commit(commit: Commit): Promise<CommitOutcome> {
    return this.#writes.add(toSteps(commit));
  }

  flush(): void {
    this.#writes.flush();
  }

  async #send(writes: Write[]): Promise<void> {
    const { store, layout } = this.#database;
    const declared = new DeclaredKeys(layout, layout.fixedKeys);
    const has = (kind: string) =>
      writes.some(({ request }) => request.some((step) => step.kind === kind));
    const stampsKeys = has("set-stamped");
    if (stampsKeys) declared.addAll();
    const words: string[] = Array(HEADER_WORDS).fill("");
    const changed: number[] = [];
    for (const { request } of writes) {
      words.push("commit", String(request.length), "", "");
      for (const { kind, subject, hash, word } of request) {
        words.push(kind, subject, hash === undefined ? "" : declared.placeOf(hash), word);
        if (hash !== undefined && kind !== "check") changed.push(hash);
      }
    }
    const notice = noticeOf(stampsKeys ? undefined : changed);
    const lane = this.#freeLanes.pop() ?? { id: crypto.randomUUID(), batches: 0 };
    const salt = Math.floor((1 + Math.random()) * 0x10000).toString(16).slice(1);
    const stem = store.isUpstash ? "" : layout.stem;
    words.splice(
      0,
      HEADER_WORDS,
      lane.id,
      `${++lane.batches}`,
      this.#lastVersion,
      salt,
      stem,
      notice,
    );

    const send = !store.isUpstash ? store.send : publishing(store, [
      ...notice ? [[layout.entriesChannel, notice]] : [],
      ...has("enqueue") ? [[layout.queueChannel, "1"]] : [],
    ]);
    const sweeping = this.#sweeper.sweepIfDue();
    try {
      const reply = await this.#database.run(
        () => COMMIT.run(store, declared.keys, words, send),
        true,
      );
      if (sweeping) await sweeping;
      this.#settle(writes, text(reply));
    } catch (error) {
      // A server that is full of expired entries takes no commit until they are swept.
      this.#database.onNextExpiry(0);
      throw error;
    } finally {
      this.#freeLanes.push(lane);
    }
  }

  #settle(writes: Write[], reply: string): void {
    const [nextExpiry, outcomes] = reply.split(" ");
    this.#database.noteNextExpiry(nextExpiry);
    outcomes.split(",").forEach((outcome, index) => {
      const { resolve, reject } = writes[index];
      if (outcome.startsWith("check")) resolve(outcome.split("-").slice(1).map(Number));
      else if (outcome.length !== STAMP_LENGTH) reject(notU64(outcome as Arithmetic));
      else {
        if (outcome > this.#lastVersion) this.#lastVersion = outcome.slice(0, -4);
        resolve(outcome);
      }
    });
  }
}

function toSteps({ checks, mutations, enqueues }: Commit): Step[] {
  const steps: Step[] = [];
  for (const { key, versionstamp } of checks) {
    steps.push({ kind: "check", subject: key, hash: hashOf(key), word: versionstamp ?? "" });
  }
  for (const mutation of mutations) {
    const { type: kind, key } = mutation;
    let word = kind === "delete" ? "" : toBody(mutation.value);
    if (kind === "set" || kind === "set-stamped") word = `${mutation.expireIn ?? ""}:${word}`;
    steps.push({
      kind,
      subject: key,
      hash: kind === "set-stamped" ? undefined : hashOf(key),
      word,
    });
  }
  for (const message of enqueues) {
    const subject = String(Math.ceil(message.delay));
    steps.push({ kind: "enqueue", subject, hash: undefined, word: toMessageRecord(message) });
  }
  return steps;
}

/** A batch is at most as large as one commit may be, which Lua's stack and Upstash both take. */
function weigh({ request }: Write): number {
  let bytes = 0;
  for (const { subject, word } of request) bytes += subject.length + word.length;
  return Math.max((request.length || 1) / MAX_MUTATIONS, bytes / MAX_COMMIT_BYTES);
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
