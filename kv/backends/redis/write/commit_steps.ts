import { Buffer } from "node:buffer";
import { MAX_COMMIT_BYTES, MAX_MUTATIONS } from "../../../database/limits.ts";
import type { Commit } from "../../../database/backend.ts";
import { DeclaredKeys, hashOf, type Layout, toBody } from "../layout.ts";
import { PLACE_ZERO, STEP_LETTERS } from "../lua/commit.ts";
import { toMessageRecord } from "../queue/message.ts";

/** Leaves room for the keys and the header. Only the checks that plain sums add can pass it. */
const MOST_WORDS = 3800;

/** One step of the commit script. `hash` is its key's, if the script is to be told the shard. */
export interface Step {
  kind: Exclude<keyof typeof STEP_LETTERS, "end">;
  subject: string;
  hash?: number;
  word: string;
}

/** A batch of commits as the script takes it. */
export interface EncodedBatch {
  keys: string[];
  plan: string;
  words: string[];
  /** The hashes of the keys that it checks. */
  checked: number[];
  /** The hashes of the keys that it changes, unless the server completes one of those keys. */
  changed?: number[];
  enqueues: boolean;
}

export function toSteps({ checks, mutations, enqueues }: Commit): Step[] {
  const steps: Step[] = [];
  // A copy checks that each key which it sets is missing. One step for both is half the work.
  const inserts = checks.length === mutations.length &&
    checks.every(({ key, versionstamp }, at) =>
      versionstamp === null && mutations[at].type === "set" && mutations[at].key === key
    );
  for (const { key, versionstamp } of inserts ? [] : checks) {
    steps.push({ kind: "check", subject: key, hash: hashOf(key), word: versionstamp ?? "" });
  }
  for (const mutation of mutations) {
    const { type: kind, key } = mutation;
    let word = kind === "delete" ? "" : toBody(mutation.value);
    if (kind === "set" || kind === "set-stamped") word = `${mutation.expireIn ?? ""}:${word}`;
    const hash = kind === "set-stamped" ? undefined : hashOf(key);
    steps.push({ kind: inserts ? "insert" : kind, subject: key, hash, word });
  }
  for (const message of enqueues) {
    const subject = String(Math.ceil(message.delay));
    steps.push({ kind: "enqueue", subject, hash: undefined, word: toMessageRecord(message) });
  }
  return steps;
}

export function isCheck(kind: Step["kind"]): boolean {
  return kind === "check" || kind === "insert";
}

/** A batch is at most as large as one commit may be, which Lua's stack and Upstash both take. */
export function weigh(steps: Step[]): number {
  let bytes = 0;
  for (const { subject, word } of steps) bytes += subject.length + word.length;
  return Math.max((steps.length || 1) / MAX_MUTATIONS, bytes / MAX_COMMIT_BYTES);
}

export function encodeBatch(layout: Layout, commits: Step[][]): EncodedBatch {
  const declared = new DeclaredKeys(layout, layout.fixedKeys);
  const stampsKeys = commits.some((steps) => steps.some(({ kind }) => kind === "set-stamped"));
  if (stampsKeys) declared.addAll();
  const [words, checked, changed]: [string[], number[], number[]] = [[], [], []];
  let [plan, enqueues] = ["", false];
  for (const steps of commits) {
    for (const { kind, subject, hash, word } of steps) {
      const place = hash === undefined ? 0 : Number(declared.placeOf(hash));
      plan += STEP_LETTERS[kind] + String.fromCharCode(PLACE_ZERO + place);
      words.push(subject, word);
      if (isCheck(kind)) checked.push(hash!);
      if (hash !== undefined && kind !== "check") changed.push(hash);
      enqueues ||= kind === "enqueue";
    }
    plan += STEP_LETTERS.end + String.fromCharCode(PLACE_ZERO);
  }
  const { keys } = declared;
  if (words.length > MOST_WORDS) {
    words.push(words.splice(0).map((word) => `${Buffer.byteLength(word)}:${word}`).join(""));
  }
  return { keys, plan, words, checked, changed: stampsKeys ? undefined : changed, enqueues };
}
