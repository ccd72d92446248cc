import type { MultiResult } from "../../core/bulk/types.ts";
import { identityOf, text, textIfExact, toBytes } from "../bytes.ts";
import { CLOCK_TOLERANCE_MS, type Endpoint } from "../endpoint.ts";
import type { RedisKey, Row } from "../key.ts";
import { KvDatabaseGuard } from "../kv_database_guard.ts";
import { KeyReader } from "../read/key_reader.ts";
import { type Summaries, summarize, Summarizer, type Summary } from "../read/summary.ts";
import type { RedisSelection } from "../selection.ts";
import type { RawArgument } from "../store.ts";
import type { RedisWriteOptions } from "../types.ts";
import { deleteFound } from "../verbs/multi_key.ts";
import { NameSet } from "../../core/name_set.ts";

const UNCHANGED = new Error("The destination has this key already");

/** The destination's side of a mirror: which keys differ there, and the deletion of the rest. */
export class Mirror {
  readonly #to: Endpoint;
  readonly #ends: Endpoint[];
  readonly #reader: KeyReader;
  readonly #kept = new NameSet();

  constructor(to: Endpoint, from?: Endpoint) {
    this.#to = to;
    this.#ends = from ? [from, to] : [to];
    this.#reader = comparingReader(to);
  }

  /** What the destination has under `names`. */
  present(names: RawArgument[]): Promise<Summaries> {
    return summarize(this.#reader, names);
  }

  /** Notes that the source has a key, which is therefore not deleted. */
  keep(name: RawArgument): void {
    this.#kept.add(toBytes(name));
  }

  /** Whether the destination's key is the same as the source's. If so, it counts as skipped. */
  skips(source: Summary, present: Summaries): boolean {
    const found = present.get(identityOf(source.name));
    const isEqual = found?.content !== undefined && found.content === source.content &&
      found.fieldExpiry === source.fieldExpiry && this.#agree(found.expiresAt, source.expiresAt);
    if (isEqual) this.#to.operation.skipped++;
    return isEqual;
  }

  /** Those of the source's `keys`, each of one part, that differ at the destination. */
  async changedOf(keys: RedisKey[]): Promise<RedisKey[]> {
    const present = await this.present(keys.map(({ name }) => name));
    return keys.filter((key) => {
      this.keep(key.name);
      return !present.has(identityOf(key.name)) ||
        !this.skips(new Summarizer(key).finish(), present);
    });
  }

  /**
   * Gives `write` a key whose parts can be read only once. If it proves equal to the destination's,
   * the parts end in an error, so that what was built of it is discarded.
   */
  async unlessEqual(key: RedisKey, write: (key: RedisKey) => Promise<void>): Promise<void> {
    this.keep(key.name);
    const present = await this.present([key.name]);
    const summarizer = new Summarizer(key);
    const isEqual = () => this.skips(summarizer.finish(), present);
    async function* rest(): AsyncGenerator<Row[], void> {
      for await (const rows of key.rest!) {
        summarizer.add(rows);
        yield rows;
      }
      if (isEqual()) throw UNCHANGED;
    }
    await write({ ...key, rest: rest() }).catch((error) => {
      if (error !== UNCHANGED) throw error;
    });
  }

  /**
   * Deletes the selected keys that the source lacks, unless any key has failed, and gives the
   * call's result. `covers` tells the keys that the source could have had, and `confirm` gives those
   * of some names that it still lacks.
   */
  async finish(
    selection: RedisSelection,
    { dryRun, onDelete, covers }: RedisWriteOptions & { covers?(name: RawArgument): boolean },
    confirm: (names: RawArgument[]) => RawArgument[] | Promise<RawArgument[]> = (names) => names,
  ): Promise<MultiResult<string>> {
    const [to, kept] = [this.#to, this.#kept];
    const { store, operation } = to;
    const guard = new KvDatabaseGuard(to);
    const prefixBytes = toBytes(store.keyPrefix).length;
    let deleted = 0;
    const report = (keys: string[]) => {
      deleted += keys.length;
      if (onDelete) { for (const key of keys) onDelete(key); }
    };
    async function* extraPages(): AsyncGenerator<RawArgument[], void> {
      for await (const page of selection.pages(to)) {
        const names = page.map((found) => found.subarray(prefixBytes))
          .filter((name) => kept.add(name)).map(textIfExact)
          .filter((name) => (covers?.(name) ?? true) && guard.mayChange(name));
        if (names.length > 0) yield await confirm(names);
      }
    }
    async function* wholeNames(): AsyncGenerator<RawArgument[], void> {
      for await (const names of extraPages()) yield names.map((name) => to.keyOf(name));
    }
    if (operation.errors.length === 0) {
      if (dryRun) { for await (const names of extraPages()) report(names.map(text)); }
      else await deleteFound(to, wholeNames(), report);
    }
    return { ...operation.result(), skipped: operation.skipped, deleted };
  }

  /** Times are exact, unless they went through an estimate of a server's clock. */
  #agree(a?: number, b?: number): boolean {
    if (a === b || a === undefined || b === undefined) return a === b;
    return Math.abs(a - b) <= CLOCK_TOLERANCE_MS &&
      this.#ends.some((end) => end.clockAhead !== 0 || end.unsupported.has("PEXPIRETIME"));
  }
}

/** A key that this cannot read, such as a module's, counts as different, and fails only if its copy does. */
export function comparingReader(end: Endpoint): KeyReader {
  return new KeyReader(end, { readers: 2, failsKeys: false });
}
