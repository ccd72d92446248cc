import { importInto } from "../../../kv/transfer/restorer.ts";
import * as bulk from "../../../kv/mod.ts";
import type {
  Backup,
  Difference,
  MultiResult,
  PrefixOptions,
  ValueOrBlob,
} from "../../../kv/mod.ts";
import { messagesLeftIn } from "../../../kv/queue/move_messages.ts";
import { countMatches, deleteMatches, findEntries } from "../../../kv/search/find_entries.ts";
import { filterOf, sayWarnings } from "../../filter.ts";
import { formatKey } from "../../keys.ts";
import { type Branch, toBranch } from "../../output/prefix_tree.ts";
import { pluralize, say } from "../../output/terminal.ts";
import { UsageError } from "../../usage_error.ts";
import type { Address } from "../address.ts";
import { mapPages } from "../map_pages.ts";
import { isStore, mixedKinds } from "../mixed_kinds.ts";
import type {
  AllowEmptyFlag,
  Bytes,
  CopyFlags,
  ExpiryRule,
  ExportFlags,
  KeyCommands,
  Limits,
  Listing,
  OpenOptions,
  Order,
  Pull,
  PullFlags,
  Selection,
  Store,
  WriteFlags,
} from "../store.ts";
import { toJson, toPreview } from "./format_entry.ts";
import { LazyKv } from "./lazy_kv.ts";
import { KvKeyCommands } from "./key_commands.ts";
import { kvExpiry, kvSelectors } from "./selection.ts";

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
    const { selector, exclude } = kvSelectors(selection);
    const filter = filterOf(selection);
    const options = { ...await this.#kv.open(), exclude };
    if (!filter) return await bulk.count(selector, options);
    const count = await countMatches(selector, filter, options);
    sayWarnings(filter);
    return count;
  }

  async tree(selection: Selection, options: PrefixOptions): Promise<Branch> {
    const { selector, exclude } = kvSelectors(selection);
    const root = await bulk.countPrefixes(selector, {
      ...await this.#kv.open(),
      exclude,
      ...options,
    });
    return toBranch(root, this.name, formatLastPart);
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

  selectsAll(selection: Selection): boolean {
    return !filterOf(selection) &&
      kvSelectors(selection).selector.some(({ prefix }) => prefix.length === 0);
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
    const { selector, exclude } = kvSelectors(selection);
    const filter = filterOf(selection);
    const options = { ...await this.#kv.open(), exclude };
    return await (filter
      ? deleteMatches(selector, filter, options)
      : bulk.multiDelete(selector, options));
  }

  async export(
    selection: Selection,
    { allowEmpty = false, onResult }: ExportFlags,
  ): Promise<Bytes> {
    const { selector, exclude } = kvSelectors(selection);
    const options = { ...await this.#kv.open(), exclude, allowEmpty, onResult };
    this.#noteHiddenExpiry("import --expire-in");
    return bulk.exportEntries(selector, options);
  }

  async import(
    backup: Backup,
    selection: Selection,
    { expireIn, allowEmpty = false, ...writeFlags }: WriteFlags & AllowEmptyFlag,
  ): Promise<MultiResult> {
    const { selector: selectors, exclude } = kvSelectors(selection);
    const options = { selectors, exclude, ...writeFlags, expireIn: kvExpiry(expireIn) };
    const open = async () => (await this.#kv.open()).kv;
    return await this.#kv.write(() =>
      importInto(open, backup, { ...this.#limits, ...options, allowEmpty })
    );
  }

  async copyTo(
    destination: Store,
    selection: Selection,
    { expireIn, ...copyFlags }: CopyFlags,
  ): Promise<MultiResult> {
    if (!(destination instanceof KvStore)) throw mixedKinds();
    const options = { ...kvSelectors(selection), ...copyFlags, expireIn: kvExpiry(expireIn) };
    const from = await this.#kv.open();
    return await destination.#kv.write(async () => {
      const to = await destination.#kv.open();
      this.#noteHiddenExpiry("--expire-in", expireIn);
      return await bulk.copy(from.kv, to.kv, { ...this.#limits, ...options });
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

  async *diff(other: Store | Backup, selection: Selection): AsyncGenerator<Difference> {
    if (isStore(other) && !(other instanceof KvStore)) throw mixedKinds();
    const options = { ...this.#limits, ...kvSelectors(selection) };
    const { kv } = await this.#kv.open();
    yield* bulk.diff(kv, other instanceof KvStore ? (await other.#kv.open()).kv : other, options);
  }

  [Symbol.dispose](): void {
    this.#kv[Symbol.dispose]();
  }

  #noteHiddenExpiry(flag: string, rules: ExpiryRule[] = []): void {
    if (this.#kind !== "remote" || rules.some(({ prefix }) => prefix === undefined)) return;
    if (this.#notedExpiry) return;
    this.#notedExpiry = true;
    say(`A remote does not reveal expiry, so entries lose theirs; ${flag} PREFIX=MS sets one.`);
  }
}

function formatLastPart(prefix: Deno.KvKey): string {
  const part = prefix.at(-1);
  return typeof part === "string" && WORD.test(part)
    ? part
    : formatKey(prefix.slice(-1)).slice(1, -1);
}
