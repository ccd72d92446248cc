import { JsonInput } from "../../../core/export/json_records.ts";
import { keeping } from "../../../kv/bulk/read/transform.ts";
import { encodeKey } from "../../../kv/database/codec/encode_key.ts";
import { selectedBy } from "../../../kv/export/selected.ts";
import { importInto } from "../../../kv/transfer/restorer.ts";
import * as bulk from "../../../kv/mod.ts";
import type { Difference, MultiResult, PrefixOptions, ValueOrBlob } from "../../../kv/mod.ts";
import { messagesLeftIn } from "../../../kv/queue/move_messages.ts";
import type { Filter } from "../../../kv/search/filter.ts";
import { findEntries } from "../../../kv/search/find_entries.ts";
import { countMatches, deleteMatches } from "../../../kv/search/matches.ts";
import { filterOf, sayWarnings } from "../../filter.ts";
import { formatKey, type Key } from "../../keys.ts";
import { type Branch, toBranch } from "../../output/prefix_tree.ts";
import { pluralize, say } from "../../output/terminal.ts";
import { mixedKinds, UsageError } from "../../usage_error.ts";
import type { Address } from "../address.ts";
import {
  type Bytes,
  type CopyFlags,
  type ExpiryRule,
  type ExportFlags,
  type KeyCommands,
  type Limits,
  type Listing,
  mapPages,
  type OpenOptions,
  type Order,
  type Pull,
  type PullFlags,
  type Selection,
  type Store,
  type WriteFlags,
} from "../store.ts";
import { toJson, toPreview } from "./format_entry.ts";
import { LazyKv } from "../open.ts";
import { KvKeyCommands } from "./key_commands.ts";
import { kvExpiry, kvSelectors, selectsEveryKey } from "./selection.ts";

const KEYS_AT_ONCE = 1000;
/** A string that cannot be taken for a key part of another type. */
const WORD = /^(?!(true|false)$)[\p{L}_][\p{L}\p{N}_.:@/-]*$/u;

/** Deno KV: a file, a remote, or a database on a server. */
export class KvStore implements Store {
  readonly name: string;
  readonly #kind: Address["kind"];
  readonly #limits: Limits;
  readonly #kv: LazyKv;
  #notedExpiry = false;

  constructor(address: Address, access: OpenOptions) {
    this.name = address.name;
    this.#kind = address.kind;
    this.#limits = access.limits;
    this.#kv = new LazyKv(address, access);
  }

  async count(selection: Selection): Promise<number> {
    const { selector, filter, options } = await this.#select(selection);
    if (!filter) return await bulk.count(selector, options);
    const count = await countMatches(selector, filter, options);
    sayWarnings(filter);
    return count;
  }

  async tree(selection: Selection, shape: PrefixOptions & { sizes?: boolean }): Promise<Branch> {
    const { selector, options } = await this.#select(selection);
    const root = await bulk.countPrefixes(selector, { ...options, ...shape });
    return { ...toBranch(root, this.name, formatLastPart), largest: root.largest };
  }

  list(selection: Selection, order: Order): Listing {
    const { selector, exclude } = kvSelectors(selection);
    const filter = filterOf(selection);
    const kv = this.#kv;
    async function* entries(): AsyncGenerator<ValueOrBlob[], void> {
      yield* findEntries(selector, { ...await kv.open(), exclude, filter, ...order });
      sayWarnings(filter);
    }
    return {
      keys: () => mapPages(entries, ({ key }) => key),
      previews: (isCut) => mapPages(entries, (entry) => toPreview(entry, isCut)),
      entries,
      json: () => mapPages(entries, toJson),
    };
  }

  at(key: string): KeyCommands {
    return new KvKeyCommands(this.#kv, key);
  }

  async valuesOf(keys: Key[]): Promise<({ value: unknown } | undefined)[]> {
    const entries = await bulk.multiGet(keys as Deno.KvKey[], await this.#kv.open());
    return entries.map((entry) => entry.versionstamp === null ? undefined : entry);
  }

  selectsAll(selection: Selection): boolean {
    return !filterOf(selection) && selectsEveryKey(selection);
  }

  async planDelete(selection: Selection): Promise<{ count: number; note?: string }> {
    const count = await this.count(selection);
    if (!this.selectsAll(selection)) return { count };
    const { messagesLeft } = await messagesLeftIn((await this.#kv.open()).kv, this.#limits);
    if (!messagesLeft) return { count };
    const note = `Its queue stays, with ${pluralize(messagesLeft, "message")}: see kvkit queue`;
    return { count, note };
  }

  async deleteAll(selection: Selection): Promise<MultiResult> {
    const { selector, filter, options } = await this.#select(selection);
    return await (filter
      ? deleteMatches(selector, filter, options)
      : bulk.multiDelete(selector, options));
  }

  async export(selection: Selection, exportFlags: ExportFlags): Promise<Bytes> {
    const { selector, filter, options } = await this.#select(selection);
    this.#noteHiddenExpiry("import --expire-in");
    const transform = transformOf(filter);
    const lines = bulk.exportEntries(selector, { ...options, ...exportFlags, transform });
    return filter ? ReadableStream.from(thenWarn(lines, filter)) : lines;
  }

  async import(
    input: JsonInput,
    selection: Selection,
    { expireIn, allowEmpty = false, ...writeFlags }: WriteFlags,
  ): Promise<MultiResult> {
    const { selector: selectors, exclude } = kvSelectors(selection);
    const options = { selectors, exclude, ...writeFlags, expireIn: kvExpiry(expireIn) };
    const open = async () => (await this.#kv.open()).kv;
    return await this.#kv.write(() =>
      importInto(open, input, { ...this.#limits, ...options, allowEmpty })
    );
  }

  selectedBy(input: JsonInput): (key: Key) => boolean {
    const wasSelected = selectedBy(input);
    return (key) => wasSelected(encodeKey(key as Deno.KvKey));
  }

  async copyTo(
    destination: Store,
    selection: Selection,
    { expireIn, ...copyFlags }: CopyFlags,
  ): Promise<MultiResult> {
    if (!(destination instanceof KvStore)) throw mixedKinds();
    const options = { ...kvSelectors(selection), ...copyFlags, expireIn: kvExpiry(expireIn) };
    const filter = filterOf(selection);
    const from = await this.#kv.open();
    return await destination.#kv.write(async () => {
      const to = await destination.#kv.open();
      this.#noteHiddenExpiry("--expire-in", expireIn);
      const transform = transformOf(filter);
      const result = await bulk.copy(from.kv, to.kv, { ...this.#limits, ...options, transform });
      sayWarnings(filter);
      return result;
    });
  }

  async pullTo(
    destination: Store,
    selection: Selection,
    { expireIn, ...pullFlags }: PullFlags,
  ): Promise<Pull> {
    // Refused so that swapping the operands by mistake cannot overwrite a remote.
    if (
      this.#kind === "file" || !(destination instanceof KvStore) || destination.#kind === "remote"
    ) {
      throw new UsageError(
        "pull goes from an http(s) KV Connect URL or kv+valkey://… to a file or kv+valkey://…; " +
          "copy does the rest",
      );
    }
    const { selector, exclude } = kvSelectors(selection);
    const options = { exclude, ...pullFlags, expireIn: kvExpiry(expireIn) };
    const from = await this.#kv.open();
    return () =>
      destination.#kv.write(async () => {
        const to = await destination.#kv.open();
        this.#noteHiddenExpiry("--expire-in", expireIn);
        return await bulk.replaceLocalDataWithRemote(from.kv, selector, { ...to, ...options });
      });
  }

  async *diff(other: Store | JsonInput, selection: Selection): AsyncGenerator<Difference> {
    if (!(other instanceof KvStore || other instanceof JsonInput)) throw mixedKinds();
    const options = { ...this.#limits, ...kvSelectors(selection) };
    const { kv } = await this.#kv.open();
    const side = other instanceof KvStore ? (await other.#kv.open()).kv : other;
    const filter = filterOf(selection);
    if (!filter) return yield* bulk.diff(kv, side, options);
    const doubtful: Difference[] = [];
    const limits = { ...this.#limits, kv, onProgress: undefined };
    async function matching(differences: Difference[]): Promise<Difference[]> {
      const entries = await bulk.multiGet(differences.map(({ key }) => key), limits);
      return differences.filter((_, at) =>
        entries[at].versionstamp && filter!.matches(entries[at])
      );
    }
    for await (const difference of bulk.diff(kv, side, options)) {
      if (doubtful.push(difference) === KEYS_AT_ONCE) yield* await matching(doubtful.splice(0));
    }
    yield* await matching(doubtful);
  }

  [Symbol.dispose](): void {
    this.#kv[Symbol.dispose]();
  }

  /** Reads the selecting flags, and only then opens the store. */
  async #select(selection: Selection) {
    const { selector, exclude } = kvSelectors(selection);
    const filter = filterOf(selection);
    return { selector, filter, options: { ...await this.#kv.open(), exclude } };
  }

  #noteHiddenExpiry(flag: string, rules: ExpiryRule[] = []): void {
    if (this.#kind !== "remote" || rules.some(({ prefix }) => prefix === undefined)) return;
    if (this.#notedExpiry) return;
    this.#notedExpiry = true;
    say(`A remote does not reveal expiry, so entries lose theirs; ${flag} PREFIX=MS sets one.`);
  }
}

function transformOf(filter?: Filter): bulk.TransformOptions["transform"] {
  return filter && keeping((entry) => filter.matches(entry));
}

/** It also warns after a failure, which may be that nothing matched. */
async function* thenWarn(lines: Bytes, filter: Filter): AsyncGenerator<Uint8Array, void> {
  try {
    yield* lines;
  } finally {
    sayWarnings(filter);
  }
}

function formatLastPart(prefix: Deno.KvKey): string {
  const part = prefix.at(-1);
  return typeof part === "string" && WORD.test(part)
    ? part
    : formatKey(prefix.slice(-1)).slice(1, -1);
}
