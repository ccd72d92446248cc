// get, set and delete on Valkey and Upstash.
import { unlessAborted } from "../../../core/promises.ts";
import { checkIsOwnKey } from "../../../redis/own_keys.ts";
import type { RedisBulk, RedisEntry, RedisText, SetEntryResult } from "../../../upstash/mod.ts";
import { expiryOfSet, isOutputOfGet, notJson } from "../../json_input.ts";
import { formatKey, parseRedisKey } from "../../keys.ts";
import { UsageError } from "../../usage_error.ts";
import type { Bytes, Details, KeyCommands, Limits, SetFlags } from "../store.ts";
import { toBytes, toDetails } from "./format_entry.ts";

export class RedisKeyCommands implements KeyCommands {
  readonly key: RedisText;
  readonly #connect: () => Promise<RedisBulk>;
  readonly #limits: Limits;

  constructor(connect: () => Promise<RedisBulk>, limits: Limits, text: string) {
    this.#connect = connect;
    this.#limits = limits;
    this.key = parseRedisKey(text);
  }

  async get(): Promise<Details[]> {
    const entry = await (await this.#connect()).getEntry(this.key, this.#limits);
    return entry ? [toDetails(entry)] : [];
  }

  async getContent(): Promise<Bytes | undefined> {
    const entry = await (await this.#connect()).getEntry(this.key, this.#limits);
    if (!entry) return undefined;
    if (entry.type === "string") return ReadableStream.from([toBytes(entry.value as RedisText)]);
    throw new Error(
      `${formatKey(this.key)} is a ${entry.type}, and not a string; --json prints it`,
    );
  }

  set(input: string, flags: SetFlags): Promise<SetEntryResult> {
    const json = parseValue(input);
    if (isOutputOfGet(json, "redis-entry")) {
      return this.#set(json as unknown as RedisEntry, expiryOfSet(flags, json.expiresAt));
    }
    // Other JSON is stored as it was written, so that no number is rounded.
    const text = typeof json === "string" ? json : input;
    if (!text.isWellFormed()) throw new UsageError("UTF-8 cannot carry half a surrogate pair");
    return this.#set(text, expiryOfSet(flags));
  }

  async setContent(content: Bytes, flags: SetFlags & { type?: string }): Promise<SetEntryResult> {
    if (flags.type !== undefined) throw new UsageError("--type is for a blob on Deno KV");
    const bytes = await unlessAborted(new Response(content).bytes(), this.#limits.signal);
    return await this.#set(bytes, expiryOfSet(flags));
  }

  async delete({ dryRun }: { dryRun?: boolean }): Promise<boolean> {
    return await (await this.#connectToChange()).deleteEntry(this.key, { ...this.#limits, dryRun });
  }

  async #set(content: string | Uint8Array | RedisEntry, expiresAt?: number | null) {
    return await (await this.#connectToChange()).setEntry(this.key, content, {
      ...this.#limits,
      expiresAt,
    });
  }

  async #connectToChange(): Promise<RedisBulk> {
    const client = await this.#connect();
    await checkIsOwnKey(client, this.key);
    return client;
  }
}

/** Text that does not look like JSON is stored as it is. */
function parseValue(input: string): unknown {
  try {
    return JSON.parse(input);
  } catch {
    if (/^\s*["[{]/.test(input)) throw notJson();
    return input;
  }
}
