// What commands know of a store.
import type { JsonInput } from "../../core/export/json_records.ts";
import type { PlainEntry } from "../../formats/plain_value.ts";
import type {
  BulkOptions,
  Difference,
  FollowPass,
  MultiResult,
  PrefixOptions,
  SetEntryResult,
} from "../../kv/mod.ts";
import type { FilterTerms } from "../../kv/search/filter.ts";
import type { Key } from "../keys.ts";
import type { Branch } from "../output/prefix_tree.ts";

/** The options that a command passes to every library call. */
export interface Limits extends BulkOptions {
  signal: AbortSignal;
  timeout: number;
}

/** How to open a store. */
export interface OpenOptions {
  limits: Limits;
  /** Whether --redis-keys was given. */
  redisKeys?: boolean;
  /** The time at which to read a backup. Any other store is then an error, unless `ifMissing` is set. */
  at?: Date;
  /** A file or KV database that does not exist is an error, unless it is made, or taken as empty. */
  ifMissing?: "create" | "empty";
  /** The variable with this end's own token or password, where a command has two ends. */
  tokenVariable?: "KVKIT_FROM_TOKEN" | "KVKIT_TO_TOKEN";
}

/** The flags that select keys. Without any, every key is selected. */
export interface Selection extends FilterTerms {
  prefix?: string[];
  prefixJson?: string;
  match?: string;
  only?: string[];
  exclude?: string[];
}

export interface ExpiryRule {
  prefix?: string;
  ms: number;
}

/** How an import or a copy writes. */
export interface WriteFlags {
  overwrite?: boolean;
  mirror?: boolean;
  allowEmpty?: boolean;
  expireIn?: ExpiryRule[];
  dryRun?: boolean;
  onDelete?(key: Key): void;
}

export interface FollowOptions {
  /** Aborting it starts the last pass. */
  follow?: AbortSignal;
  onPass?(pass: FollowPass): void;
}

export interface CopyFlags extends WriteFlags, FollowOptions {
  queue?: boolean;
}

export interface ExportFlags {
  allowEmpty: boolean;
  onResult(result: MultiResult<Key>): void;
}

export type PullFlags = Omit<WriteFlags, "overwrite" | "mirror">;

/** A pull whose source is open, and that has changed nothing yet. */
export type Pull = () => Promise<MultiResult<Key> & { deleted: number }>;

export interface Order {
  reverse?: boolean;
  limit?: number;
  /** Read one snapshot, where the store has them. */
  snapshot?: boolean;
}

/** One line of `list`. */
export interface Preview {
  key: Key;
  /** The value, or at least its start if it is to be cut. */
  value: string;
  expiresAt?: number;
}

/** The selected keys, a page at a time, in one of these forms. */
export interface Listing {
  keys(): AsyncIterable<Key[]>;
  previews(isCut: boolean): AsyncIterable<Preview[]>;
  entries(): AsyncIterable<PlainEntry[]>;
  /** As `get --json` prints them. */
  json(): AsyncIterable<string[]>;
}

/** All that `get` shows of one key. */
export interface Details {
  type: string;
  expiresAt?: number | "unknown";
  /** The whole value for a terminal, on any number of lines. */
  text(): string;
  /** What `set` takes back. */
  json(): string;
}

export interface SetFlags {
  /** Milliseconds. Without it, the expiry that came with the value holds, or else the key's own. */
  expireIn?: number | "never";
}

export type Bytes = ReadableStream<Uint8Array>;

/** One key of a store, which need not exist. */
export interface KeyCommands {
  readonly key: Key;
  /** On Deno KV, a key can hold a value and a blob at once. */
  get(): Promise<Details[]>;
  /** The bytes of a blob, or of a value that is text or bytes. */
  getContent(): Promise<Bytes | undefined>;
  set(json: string, flags: SetFlags): Promise<SetEntryResult>;
  setContent(content: Bytes, flags: SetFlags & { type?: string }): Promise<SetEntryResult>;
  /** Whether there was something to delete. */
  delete(options: { dryRun?: boolean }): Promise<boolean>;
}

/**
 * A store of any kind. It connects when first needed, which is after a method has checked what the
 * user gave it, so that wrong usage opens and creates nothing. A blob counts as its parts in the
 * methods that move keys in bulk, and as one entry in those that show them.
 */
export interface Store extends Disposable {
  /** For messages. */
  readonly name: string;

  count(selection: Selection): Promise<number>;
  tree(selection: Selection, options: PrefixOptions & { sizes?: boolean }): Promise<Branch>;
  list(selection: Selection, order: Order): Listing;
  at(key: string): KeyCommands;
  /** Nothing for a key that does not exist. */
  valuesOf(keys: Key[]): Promise<({ value: unknown } | undefined)[]>;

  /** Whether it selects every key, apart from those that it excludes. */
  selectsAll(selection: Selection): boolean;
  /** How many keys `deleteAll` would delete, and a sentence on what it would leave. */
  planDelete(selection: Selection): Promise<{ count: number; note?: string }>;
  deleteAll(selection: Selection): Promise<MultiResult<Key>>;
  export(selection: Selection, exportFlags: ExportFlags): Promise<Bytes>;
  import(input: JsonInput, selection: Selection, writeFlags: WriteFlags): Promise<MultiResult<Key>>;
  /** Tells whether the exports in `input`, which has been read, had selected a key. */
  selectedBy(input: JsonInput): (key: Key) => boolean;
  copyTo(destination: Store, selection: Selection, copyFlags: CopyFlags): Promise<MultiResult<Key>>;
  pullTo(destination: Store, selection: Selection, pullFlags: PullFlags): Promise<Pull>;
  /** A "missing" key is in this store, and not in `other`. Conditions are on this store's values. */
  diff(other: Store | JsonInput, selection: Selection): AsyncIterable<Difference<Key>>;
}

/** For the forms of a {@linkcode Listing}. Nothing is opened before the first page is asked for. */
export async function* mapPages<From, To>(
  open: () => AsyncIterable<From[]> | Promise<AsyncIterable<From[]>>,
  convert: (item: From) => To,
): AsyncGenerator<To[], void> {
  for await (const page of await open()) yield page.map((item) => convert(item));
}
