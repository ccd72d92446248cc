// For a plain iovalkey client that only relays replies, as the Upstash fixture's does.
import type { Buffer } from "node:buffer";
import type { Command, Redis } from "iovalkey";
import type { RedisInternals } from "./internals.ts";
import { readReplies } from "./read_replies.ts";

const NOWHERE = { write() {} } as unknown as Redis["stream"];

/**
 * Writes `bytes`, which hold `count` commands, and hands each reply or failure to `handlers`. Each
 * gets a bare queue entry, which costs far less than iovalkey's Command with its promises.
 */
export function sendBare<Result>(
  redis: Redis,
  bytes: Buffer,
  count: number,
  handlers: { resolve(reply: Result): void; reject(error: Error): void },
): void {
  const entry = { name: "", args: [], toWritable: () => "", ...handlers } as unknown as Command;
  for (let left = count; left > 0; left--) redis.sendCommand(entry, NOWHERE);
  redis.stream.write(bytes);
}

/** A string in pieces makes iovalkey's parser start an interval that outlives the connection. */
export function keepStringsWhole(redis: Redis): void {
  readReplies(redis as unknown as RedisInternals);
}
