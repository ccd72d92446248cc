// The requests of KV Connect's data path, as a client writes and a server reads them. Field numbers
// are those of denokv's datapath.proto.
import { fromByteText, toByteText, varint } from "../../database/codec/byte_text.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import {
  type ByteText,
  Encoding,
  type ReadRange,
  type StoredValue,
} from "../../database/codec/stored.ts";
import { inCommonFormat } from "../../database/codec/value.ts";
import { DEFAULT_BACKOFF } from "../../database/queue.ts";
import type { Check, Commit, Enqueue, Mutation } from "../../database/backend.ts";
import {
  checkBackoffSchedule,
  checkCommit,
  checkDelay,
  checkRead,
  checkWatch,
} from "../../database/check_limits.ts";
import {
  bytesField,
  concat,
  fieldHead,
  Fields,
  integerField,
  MINUS_ONE,
  optionalInteger,
  repeated,
  stampField,
} from "./protobuf.ts";

const MUTATION_NUMBERS: Record<Mutation["type"], number> = {
  set: 1,
  delete: 2,
  sum: 3,
  max: 4,
  min: 5,
  "set-stamped": 9,
};
const MUTATION_TYPES = new Map(
  Object.entries(MUTATION_NUMBERS).map(([type, number]) => [number, type as Mutation["type"]]),
);
const V8_HEADER = 0xff;
/** Deno's client sends this with a delete, and servers expect it. */
const NO_VALUE: StoredValue = { encoding: Encoding.bytes, data: new Uint8Array() };

export function readRequest(ranges: ReadRange[]): Uint8Array {
  return fromByteText(repeated(1, ranges, rangeMessage));
}

export function watchRequest(keys: ByteText[]): Uint8Array {
  return fromByteText(repeated(1, keys, (key) => bytesField(1, key)));
}

export function writeRequest({ checks, mutations, enqueues }: Commit): Uint8Array {
  const now = Date.now();
  const parts: (ByteText | Uint8Array)[] = [repeated(1, checks, checkMessage)];
  for (const mutation of mutations) {
    const value = mutation.type === "delete" ? NO_VALUE : mutation.value;
    parts.push(mutationHead(mutation, value, now), value.data);
  }
  parts.push(repeated(3, enqueues, (enqueue) => enqueueMessage(enqueue, now)));
  return concat(parts);
}

function rangeMessage({ start, end, limit, reverse }: ReadRange): ByteText {
  return bytesField(1, start) + bytesField(2, end) + integerField(3, limit) +
    optionalInteger(4, Number(reverse));
}

function checkMessage({ key, versionstamp }: Check): ByteText {
  return bytesField(1, key) + (versionstamp ? stampField(2, versionstamp) : "");
}

/** All of a mutation's field but its value's data, which comes last. */
function mutationHead(mutation: Mutation, { encoding, data }: StoredValue, now: number): ByteText {
  const { key, type, expireIn } = mutation as Mutation & { expireIn?: number };
  const value = integerField(2, encoding) + fieldHead(1, "", data.length);
  const fields = bytesField(1, key) + integerField(3, MUTATION_NUMBERS[type]) +
    (expireIn === undefined ? "" : integerField(4, now + expireIn));
  return fieldHead(2, fields + fieldHead(2, value, data.length), data.length);
}

function enqueueMessage(enqueue: Enqueue, now: number): ByteText {
  // Servers differ on what no schedule means, so the usual one is spelled out.
  const { payload, delay, keysIfUndelivered, backoffSchedule = DEFAULT_BACKOFF } = enqueue;
  return bytesField(1, toByteText(payload)) + integerField(2, now + Math.ceil(delay)) +
    repeated(3, keysIfUndelivered, (key) => key) +
    bytesField(4, backoffSchedule.map((ms) => varint(Math.ceil(ms))).join(""));
}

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
  return { key: toByteText(check.bytes(1)), versionstamp: check.versionstamp(2) };
}

function toMutation(mutation: Fields): Mutation {
  const [key, type] = [toByteText(mutation.bytes(1)), MUTATION_TYPES.get(mutation.integer(3))];
  if (!type) throw new TypeError("Invalid mutation type");
  if (type === "delete") return { type, key };
  if (mutation.bytes(5).length > 0 || mutation.bytes(6).length > 0) {
    throw new TypeError("This server does not take bounds for a sum");
  }
  const value = new Fields(mutation.bytes(2));
  const expiresAt = mutation.integer(4);
  const isKept = expiresAt === 0 || expiresAt === MINUS_ONE;
  const expireIn = isKept ? undefined : Math.max(0, expiresAt - Date.now());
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
    // kvkit's client sends an empty field for no retries. Others leave it out for the usual ones.
    backoffSchedule: enqueue.has(4) ? backoffSchedule : undefined,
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
