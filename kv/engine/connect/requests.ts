// Reads the requests of KV Connect's data path. Field numbers are those of denokv's datapath.proto.
import { Buffer } from "node:buffer";
import { toByteText } from "../../codec/byte_text.ts";
import { decodeKey } from "../../codec/decode_key.ts";
import { type ByteText, Encoding, type ReadRange, type StoredValue } from "../../codec/stored.ts";
import { inCommonFormat } from "../../codec/value.ts";
import type { Check, Commit, Enqueue, Mutation } from "../backend.ts";
import {
  checkBackoffSchedule,
  checkCommit,
  checkDelay,
  checkRead,
  checkWatch,
} from "../check_limits.ts";
import { Fields } from "./protobuf.ts";

const MUTATION_TYPES: Record<number, Mutation["type"]> = {
  1: "set",
  2: "delete",
  3: "sum",
  4: "max",
  5: "min",
  9: "set-stamped",
};
const V8_HEADER = 0xff;

export function toRanges(body: Uint8Array): ReadRange[] {
  const ranges = new Fields(body).messages(1, (range) => ({
    start: toByteText(range.bytes(1)),
    end: toByteText(range.bytes(2)),
    limit: range.integer(3),
    reverse: range.integer(4) !== 0,
  }));
  checkRead(ranges);
  return ranges;
}

export function toWatchedKeys(body: Uint8Array): ByteText[] {
  const keys = new Fields(body).messages(1, (key) => toByteText(key.bytes(1)));
  checkWatch(keys);
  return keys;
}

export function toCommit(body: Uint8Array): Commit {
  const write = new Fields(body);
  const commit = {
    checks: write.messages(1, toCheck),
    mutations: write.messages(2, toMutation),
    enqueues: write.messages(3, toEnqueue),
  };
  checkCommit(commit);
  // One key that cannot be decoded would break every list that comes across it.
  for (const { key } of commit.mutations) decodeKey(key);
  for (const { keysIfUndelivered } of commit.enqueues) keysIfUndelivered.forEach(decodeKey);
  return commit;
}

function toCheck(check: Fields): Check {
  const stamp = check.bytes(2);
  if (stamp.length !== 0 && stamp.length !== 10) throw new TypeError("Invalid versionstamp");
  return {
    key: toByteText(check.bytes(1)),
    versionstamp: Buffer.from(stamp).toString("hex") || null,
  };
}

function toMutation(mutation: Fields): Mutation {
  const [key, type] = [toByteText(mutation.bytes(1)), MUTATION_TYPES[mutation.integer(3)]];
  if (!type) throw new TypeError("Invalid mutation type");
  if (type === "delete") return { type, key };
  if (mutation.bytes(5).length > 0 || mutation.bytes(6).length > 0) {
    throw new TypeError("This server does not take bounds for a sum");
  }
  const value = new Fields(mutation.bytes(2));
  const expiresAt = mutation.integer(4);
  const expireIn = expiresAt === 0 ? undefined : Math.max(0, expiresAt - Date.now());
  return { type, key, value: toValue(value.integer(2), value.bytes(1)), expireIn } as Mutation;
}

function toEnqueue(enqueue: Fields): Enqueue {
  const delay = Math.max(0, enqueue.integer(2) - Date.now());
  const backoffSchedule = enqueue.integers(4);
  checkDelay(delay);
  checkBackoffSchedule(backoffSchedule);
  return {
    payload: toValue(Encoding.v8, enqueue.bytes(1)).data,
    delay,
    keysIfUndelivered: enqueue.repeatedBytes(3).map(toByteText),
    // The protocol cannot tell an empty schedule from none.
    backoffSchedule: backoffSchedule.length > 0 ? backoffSchedule : undefined,
  };
}

function toValue(encoding: number, data: Uint8Array): StoredValue {
  if (encoding === Encoding.v8 && data[0] === V8_HEADER) {
    return { encoding, data: inCommonFormat(data) };
  }
  if (encoding === Encoding.bytes || (encoding === Encoding.u64 && data.length === 8)) {
    return { encoding, data };
  }
  throw new TypeError("A value does not match its encoding");
}
