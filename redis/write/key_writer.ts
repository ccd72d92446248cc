import { cutByWeight } from "../../core/chunk.ts";
import { allOnceSettled } from "../../core/promises.ts";
import { kindOf, refusal } from "../../core/failure.ts";
import { text } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import { errorInScript } from "../error_reply.ts";
import { type DumpedKey, isOnePart, MOST_ARGUMENTS, type RedisKey, type Row } from "../key.ts";
import type { PackedKeys } from "../read/page_reader.ts";
import type { Script } from "../script.ts";
import type { RawArgument, RawReply } from "../store.ts";
import type { RedisWriteOptions } from "../types.ts";
import { build, Draft } from "./draft.ts";
import {
  ADD_COMMANDS,
  itemsOf,
  RESTORE_PAGE,
  scriptWords,
  WRITE_PAGE,
  WRITTEN,
} from "./scripts.ts";

/** Beside the items of its keys, a call of WRITE_PAGE has this many arguments. */
const [WORDS_PER_CALL, WORDS_PER_KEY] = [4, 5];

/** Writes whole keys, and counts each as applied or skipped. No key is ever seen in part. */
export class KeyWriter {
  readonly #to: Endpoint;
  readonly #overwrite: boolean;

  constructor(to: Endpoint, overwrite: boolean) {
    this.#to = to;
    this.#overwrite = overwrite;
  }

  get takesPacked(): boolean {
    return !this.#to.isSharded && !this.#to.unsupported.has(RESTORE_PAGE);
  }

  /** Whether the key exists and is to stay as it is. */
  async keeps(name: RawArgument): Promise<boolean> {
    return !this.#overwrite && Number(await this.#to.ask("EXISTS", this.#to.keyOf(name))) > 0;
  }

  /** Counts what writing these keys would do, and writes nothing. */
  async dryRun(names: RawArgument[]): Promise<void> {
    await Promise.all(names.map((name) =>
      this.keeps(name).then(
        (isKept) => this.#count(!isKept),
        (reason) => this.#to.fail(name, reason),
      )
    ));
  }

  /** Writes keys of distinct names. One that the store refuses is a failed key. */
  async write(keys: RedisKey[]): Promise<void> {
    const to = this.#to;
    const { small = [], other = [] } = Object.groupBy(
      keys,
      (key) => this.#fitsScript(key) ? "small" : "other",
    );
    const left = await allOnceSettled(
      to.bySlot(small, ({ name }) => name).flatMap((keys) => this.#cutToFit(keys)).map(
        async (group) => {
          const outcomes = await to.tryBatch(WRITE_PAGE, () => this.#runWrite(group));
          return this.#tally(group, outcomes);
        },
      ),
    );
    await Promise.all(
      other.concat(left.flat())
        .map((key) => this.writeOne(key).catch((reason) => to.fail(key.name, reason))),
    );
    to.operation.stopped.throwIfAborted();
  }

  /** Writes one key of any size, or throws. */
  async writeOne(key: RedisKey): Promise<void> {
    const to = this.#to;
    if (this.#fitsScript(key)) {
      try {
        return await to.retryWhileMoving(async () => {
          const [outcome] = await this.#runWrite([key]) as RawReply[];
          if (outcome instanceof Uint8Array) throw errorInScript(text(outcome));
          this.#count(Number(outcome) === WRITTEN);
        });
      } catch (error) {
        if (kindOf(error) !== "unsupported") throw error;
      }
    }
    if (await this.keeps(key.name)) return this.#count(false);
    await this.#viaDraft(key, (draft) => build(draft, key)).catch((cause) => {
      // A store that has no room even for a small key is full, which stops the call.
      if (kindOf(cause) !== "full" || isOnePart(key)) throw cause;
      throw refusal("The destination has no room for this key", { cause });
    });
  }

  /** Restores a payload, or throws. The error is "unsupported" if the server does not take it. */
  async restore(key: DumpedKey): Promise<void> {
    const to = this.#to;
    if (to.store.isRest) {
      // Bytes must come last there, which leaves no place for RESTORE's options.
      return await this.#viaDraft(
        key,
        (d) => d.add("RESTORE", [["0", key.payload]]).then(() => true),
      );
    }
    const words = [`${this.#byServerClock(key) ?? 0}`, key.payload, "ABSTTL", ...this.#replace];
    try {
      await to.write("RESTORE", to.keyOf(key.name), ...words);
      this.#count(true);
    } catch (error) {
      if (kindOf(error) !== "exists") throw error;
      this.#count(false);
    }
  }

  /** Restores a page whose source's clock is `clockAhead` of ours. Gives the names that failed. */
  async restorePacked({ names, packed }: PackedKeys, clockAhead: number): Promise<RawArgument[]> {
    const to = this.#to;
    const words = [packed, `${to.clockAhead - clockAhead}`, ...this.#replace];
    const outcomes = await to.tryBatch(RESTORE_PAGE, () => this.#run(RESTORE_PAGE, names, words));
    return this.#tally(names, outcomes);
  }

  get #replace(): string[] {
    return this.#overwrite ? ["REPLACE"] : [];
  }

  #fitsScript(key: RedisKey): boolean {
    const { name, type, rows } = key;
    if (this.#to.unsupported.has(WRITE_PAGE) || !this.#to.canScript(name) || !isOnePart(key)) {
      return false;
    }
    return type !== "stream" && rows.every((row) => row.length <= 2);
  }

  /** One argument costs a client far less than thousands. Upstash promises no JSON library. */
  #goAsJson(keys: RedisKey[]): boolean {
    const isText = (row: Row) => row.every((item) => typeof item === "string");
    return !this.#to.store.isUpstash && keys.every(({ rows }) => rows.every(isText));
  }

  /** Cuts `keys` into runs that each fit in one request. */
  #cutToFit(keys: RedisKey[]): RedisKey[][] {
    if (this.#goAsJson(keys)) return [keys];
    const words = ({ rows }: RedisKey) => WORDS_PER_KEY + rows.length * (rows[0]?.length ?? 0);
    return cutByWeight(keys, (key) => words(key) / (MOST_ARGUMENTS - WORDS_PER_CALL));
  }

  #runWrite(keys: RedisKey[]): Promise<RawReply> {
    const words: RawArgument[] = [this.#overwrite ? "replace" : "keep"];
    for (const key of keys) {
      const { type, rows } = key;
      words.push(`${this.#byServerClock(key) ?? ""}`);
      const command = type === "string" ? "SET" : ADD_COMMANDS[type];
      scriptWords(words, this.#to.store, command, itemsOf(type, rows));
    }
    const names = keys.map(({ name }) => name);
    return this.#run(WRITE_PAGE, names, this.#goAsJson(keys) ? [JSON.stringify(words)] : words);
  }

  #run(script: Script, names: RawArgument[], words: RawArgument[]): Promise<RawReply> {
    const keys = names.map((name) => this.#to.keyOf(name));
    return this.#to.apply(keys.length, () => script.run(this.#to.store, keys, words));
  }

  /** Counts a script's outcomes. Gives the items that it did not write, to be retried one by one. */
  #tally<Item>(items: Item[], outcomes: RawReply | undefined): Item[] {
    if (!Array.isArray(outcomes)) return items;
    return items.filter((_, index) => {
      if (outcomes[index] instanceof Uint8Array) return true;
      this.#count(Number(outcomes[index]) === WRITTEN);
    });
  }

  async #viaDraft(key: RedisKey | DumpedKey, fill: (draft: Draft) => Promise<boolean>) {
    const draft = new Draft(this.#to, this.#to.keyOf(key.name));
    try {
      const outcome = await fill(draft)
        ? await draft.commit(this.#byServerClock(key), this.#overwrite)
        : "expired";
      this.#to.operation[outcome]++;
    } finally {
      await draft.discard();
    }
  }

  #byServerClock({ expiresAt }: { expiresAt?: number }): number | undefined {
    return expiresAt === undefined ? undefined : expiresAt + this.#to.clockAhead;
  }

  #count(wasWritten: boolean): void {
    if (wasWritten) this.#to.operation.applied++;
    else this.#to.operation.skipped++;
  }
}

/** The names in {@linkcode RedisWriteOptions}, for `checkOptions`. */
export const WRITE_OPTIONS = ["overwrite", "dryRun", "mirror", "allowEmpty", "onDelete"];

/** The options of a copy or an import, with the defaults that `mirror` implies. */
export function withDefaults(options: RedisWriteOptions) {
  const { mirror = false, overwrite = mirror, dryRun = false, allowEmpty = !mirror } = options;
  return { mirror, overwrite, dryRun, allowEmpty };
}
