import { copy } from "../../../copy.ts";
import { diff } from "../../../diff.ts";
import { JsonInput } from "../../../core/export/json_records.ts";
import type { Difference, MultiResult, PrefixOptions } from "../../../kv/mod.ts";
import { selectedBy } from "../../../redis/export/selected.ts";
import { deleteOwnKeys, hasDefaultDatabase } from "../../../redis/own_keys.ts";
import type { RedisText } from "../../../upstash/mod.ts";
import { formatKey, type Key } from "../../keys.ts";
import { type Branch, toBranch } from "../../output/prefix_tree.ts";
import { messageOf, unwrapBulkError } from "../../output/report.ts";
import { pluralize, say } from "../../output/terminal.ts";
import { mixedKinds, notForRedisKeys, UsageError } from "../../usage_error.ts";
import type { Address } from "../address.ts";
import {
  type Bytes,
  type CopyFlags,
  type ExportFlags,
  type KeyCommands,
  type Limits,
  type Listing,
  mapPages,
  type OpenOptions,
  type Order,
  type Selection,
  type Store,
  type WriteFlags,
} from "../store.ts";
import { type OpenServer, openServer } from "../open.ts";
import { toJson, toPlainEntry, toPreview, toWholePreview } from "./format_entry.ts";
import { RedisKeyCommands } from "./key_commands.ts";
import { redisSelectors } from "./selection.ts";

const EVERY_KEY = { match: "*" };

/** The keys of Valkey, a cluster or Upstash. */
export class RedisKeys implements Store {
  readonly name: string;
  readonly #limits: Limits;
  readonly #cleanUp = new DisposableStack();
  readonly #open: () => Promise<OpenServer>;

  constructor(address: Address, access: OpenOptions) {
    this.name = address.name;
    this.#limits = access.limits;
    let opened: Promise<OpenServer> | undefined;
    this.#open = () => opened ??= this.#connect(address, access);
  }

  async count(selection: Selection): Promise<number> {
    const { selector, exclude } = redisSelectors(selection);
    const { client } = await this.#open();
    if (!selector && exclude.length === 0) return await client.countAll(this.#limits);
    return await client.count(selector ?? EVERY_KEY, { ...this.#limits, exclude });
  }

  async tree(
    selection: Selection,
    { sizes, ...options }: PrefixOptions & { sizes?: boolean },
  ): Promise<Branch> {
    if (sizes) throw notForRedisKeys("--sizes is for Deno KV");
    const { selector, exclude } = redisSelectors(selection);
    const { client } = await this.#open();
    const root = await client.countPrefixes(selector, { ...this.#limits, exclude, ...options });
    return toBranch(root, this.name, (prefix) => formatKey(prefix.split(/(?<=:)/).at(-1)!));
  }

  list(selection: Selection, { reverse, limit }: Order): Listing {
    if (reverse) throw notForRedisKeys("Valkey and Upstash keep no order of keys to --reverse");
    const { selector, exclude } = redisSelectors(selection);
    const options = { ...this.#limits, exclude, limit };
    const client = async () => (await this.#open()).client;
    const names = async () =>
      (await client()).listEntries(selector, { ...options, values: "none" });
    const starts = async () =>
      (await client()).listEntries(selector, { ...options, values: "start" });
    const entries = async () => (await client()).listEntries(selector, options);
    return {
      keys: () => mapPages(names, ({ key }) => key),
      previews: (isCut) => isCut ? mapPages(starts, toPreview) : mapPages(entries, toWholePreview),
      entries: () => mapPages(entries, toPlainEntry),
      json: () => mapPages(entries, toJson),
    };
  }

  async valuesOf(keys: Key[]): Promise<({ value: unknown } | undefined)[]> {
    const { client } = await this.#open();
    const values = [];
    for (const key of keys) {
      const entry = await client.getEntry(key as RedisText, this.#limits);
      values.push(entry ? toPlainEntry(entry) as { value: unknown } : undefined);
    }
    return values;
  }

  at(key: string): KeyCommands {
    return new RedisKeyCommands(async () => (await this.#open()).client, this.#limits, key);
  }

  selectsAll(selection: Selection): boolean {
    return redisSelectors(selection).selector === undefined;
  }

  async planDelete(selection: Selection): Promise<{ count: number; note?: string }> {
    const { count, skipped } = await this.deleteAll(selection, true);
    if (!skipped) return { count };
    return {
      count,
      note: `Deno KV databases stay, with ${
        pluralize(skipped)
      }: see kvkit databases and kvkit drop`,
    };
  }

  async deleteAll(selection: Selection, dryRun = false): Promise<MultiResult<string>> {
    const { selector = EVERY_KEY, exclude } = redisSelectors(selection);
    const { client } = await this.#open();
    return await deleteOwnKeys(client, selector, { ...this.#limits, exclude, dryRun });
  }

  async export(selection: Selection, exportFlags: ExportFlags): Promise<Bytes> {
    const { selector, exclude } = redisSelectors(selection);
    const { client } = await this.#open();
    await this.#noteOtherDatabases();
    return client.exportEntries(selector, { ...this.#limits, exclude, ...exportFlags });
  }

  async import(
    input: JsonInput,
    selection: Selection,
    writeFlags: WriteFlags,
  ): Promise<MultiResult<string>> {
    const { selector: selectors, exclude } = redisSelectors(selection);
    const { allowEmpty = false } = writeFlags;
    const options = { ...this.#limits, selectors, exclude, ...writeOptions(writeFlags) };
    return await (await this.#open()).client.importEntries(input, { ...options, allowEmpty });
  }

  selectedBy(input: JsonInput): (key: Key) => boolean {
    const wasSelected = selectedBy(input);
    return (key) => wasSelected(key as string);
  }

  async copyTo(
    destination: Store,
    selection: Selection,
    writeFlags: CopyFlags,
  ): Promise<MultiResult<string>> {
    if (!(destination instanceof RedisKeys)) throw mixedKinds();
    const options = { ...this.#limits, ...redisSelectors(selection), ...writeOptions(writeFlags) };
    const [from, to] = [await this.#open(), await destination.#open()];
    await this.#noteOtherDatabases();
    return await copy(from.client, to.client, options);
  }

  pullTo(): never {
    throw notForRedisKeys(
      "pull is for Deno KV, from an http(s) KV Connect URL or a database; copy does the rest",
    );
  }

  async *diff(other: Store | JsonInput, selection: Selection): AsyncGenerator<Difference<string>> {
    if (!(other instanceof RedisKeys || other instanceof JsonInput)) throw mixedKinds();
    const options = { ...this.#limits, ...redisSelectors(selection) };
    const { client } = await this.#open();
    yield* diff(client, other instanceof RedisKeys ? (await other.#open()).client : other, options);
  }

  [Symbol.dispose](): void {
    this.#cleanUp.dispose();
  }

  /** The app's `openKv` takes the same plain address for the default database. */
  async #connect(address: Address, access: OpenOptions): Promise<OpenServer> {
    const server = this.#cleanUp.use(await openServer(address, access));
    if (access.redisKeys) return server;
    const isAmbiguous = await hasDefaultDatabase(server.client, this.#limits).catch((cause) => {
      throw new Error(`${this.name}: ${messageOf(unwrapBulkError(cause))}`, { cause });
    });
    if (!isAmbiguous) return server;
    throw new UsageError(
      `${this.name} holds a Deno KV database, so that address is ambiguous and nothing was done. ` +
        `Put kv+ before it for the database, or add --redis-keys for the server's own keys`,
    );
  }

  /** Somebody who moves a server may not know that its other databases hold keys. */
  async #noteOtherDatabases(): Promise<void> {
    const others = (await (await this.#open()).otherDatabases())
      .map(({ db, keys }) => `${pluralize(keys)} in database ${db}`);
    if (others.length === 0) return;
    say(
      `The source has keys in other databases, which are left out: ${others.join(", ")}. ` +
        "End its URL in /N for database N.",
    );
  }
}

function writeOptions({ overwrite, mirror, allowEmpty, dryRun, onDelete, expireIn }: CopyFlags) {
  if (expireIn) throw notForRedisKeys("--expire-in is for Deno KV; Redis keys keep their TTL");
  return { overwrite, mirror, allowEmpty, dryRun, onDelete };
}
