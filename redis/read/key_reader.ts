import { isAboutKeys, kindOf, refusal } from "../../core/failure.ts";
import { Limiter } from "../../core/limiter.ts";
import { text, textIfExact, toBytes } from "../bytes.ts";
import type { Endpoint } from "../endpoint.ts";
import {
  compareIds,
  type DumpedKey,
  Fingerprint,
  isKeyType,
  LENGTH_COMMANDS,
  PART_BYTES,
  type RedisKey,
  type Row,
  sizeOf,
  type StreamState,
} from "../key.ts";
import type { RawArgument } from "../store.ts";
import { KeyChanged, withExpiry } from "./expiry.ts";
import { PageReader, SMALL_KEY_BYTES, SMALL_KEY_SAMPLES } from "./page_reader.ts";
import { allRows, rowsInParts, type StoredKey } from "./rows.ts";
import { streamStateReader } from "./stream_state.ts";

/** A key beyond this would hold up the server if one command read it. */
const HUGE_BYTES = 32 << 20;
/** What a row costs beside its bytes, here and on the server. */
const ROW_BYTES = 128;
/** What keys in flight may hold. The process grows by many times this before garbage is collected. */
const BYTES_AT_ONCE = 8 << 20;
const TRIES = 4;

type Use<Key> = (key: Key) => Promise<void>;

/** How to take a key as its DUMP, if `wanted` says so for its type. */
export interface DumpHandler {
  wanted(type: string): boolean;
  use: Use<DumpedKey>;
}

/**
 * Reads whole keys, each as it was at one instant, with bounded memory. A key is held only while
 * `use` runs. One that does not exist is passed over.
 */
export class KeyReader {
  readonly pages: PageReader;
  readonly #from: Endpoint;
  readonly #budget: Limiter;
  readonly #failsKeys: boolean;

  /**
   * The `readers` of one call divide its memory among them. With `failsKeys`, a key that `read`
   * cannot read is a failed key of the call.
   */
  constructor(from: Endpoint, { readers = 1, failsKeys = true } = {}) {
    this.#from = from;
    this.#failsKeys = failsKeys;
    this.#budget = new Limiter(BYTES_AT_ONCE / readers);
    this.pages = new PageReader(from, this.#budget);
  }

  /** Reads keys of any size, in no set order. Gives those that it could not read. */
  async read(names: RawArgument[], use: Use<RedisKey[]>): Promise<RawArgument[]> {
    const { operation } = this.#from;
    const unread: RawArgument[] = [];
    const left = await this.pages.read(names, use);
    await Promise.all(left.map((name) =>
      this.readOne(name, (key) => use([key])).catch((cause) => {
        if (!isAboutKeys(cause)) return operation.stop(cause);
        unread.push(name);
        if (!this.#failsKeys) return;
        const key = text(name);
        operation.fail(key, new Error(`${JSON.stringify(key)}: ${cause.message}`, { cause }));
      })
    ));
    operation.stopped.throwIfAborted();
    return unread;
  }

  /** Reads one key without a script. If it changes under `use`, that is called again. */
  async readOne(name: RawArgument, use: Use<RedisKey>, dumpHandler?: DumpHandler): Promise<void> {
    const from = this.#from;
    const key = from.keyOf(name);
    const askType = () => from.ask("TYPE", key).then(text);
    for (let tries = 1, type = await askType(); type !== "none"; tries++) {
      try {
        if (dumpHandler?.wanted(type) && await this.#dump(name, key, dumpHandler.use)) return;
        if (!isKeyType(type)) throw refusal(`Plain commands cannot read the type ${type}`);
        return await this.#readPlainly(name, { from, key, type }, use);
      } catch (error) {
        if (kindOf(error) !== "refused") throw error;
        const before = type;
        type = await askType();
        const changed = error instanceof KeyChanged || type !== before;
        if (type !== "none" && (!changed || tries === TRIES)) throw error;
      }
    }
  }

  /** False if the key is too large to dump, or the server lacks MEMORY USAGE or DUMP. */
  async #dump(name: RawArgument, key: RawArgument, use: Use<DumpedKey>): Promise<boolean> {
    const from = this.#from;
    if (from.unsupported.has("DUMP")) return false;
    const bytes = await this.#memoryUsage(key);
    if (bytes === undefined || bytes > HUGE_BYTES) return false;
    return await this.#budget.holding(bytes, async () => {
      const [payload, expiresAt] = await withExpiry(
        from,
        key,
        () => from.askIfSupported("DUMP", key),
      );
      if (payload === null) throw new KeyChanged();
      if (payload) await use({ name, expiresAt, payload: payload as Uint8Array });
      return payload !== undefined;
    });
  }

  async #readPlainly(name: RawArgument, stored: StoredKey, use: Use<RedisKey>): Promise<void> {
    const bytes = await this.#weigh(stored);
    const wasRead = bytes <= HUGE_BYTES && await this.#budget.holding(bytes, async () => {
      const content = await readAtOnce(stored).catch((error) => {
        if (kindOf(error) !== "too-large") throw error;
      });
      if (content) await use({ name, ...content });
      return content !== undefined;
    });
    if (wasRead) return;
    await this.#budget.holding(
      2 * PART_BYTES,
      async () => use({ name, ...await readTwice(stored) }),
    );
  }

  async #weigh(stored: StoredKey): Promise<number> {
    const { from, key, type } = stored;
    const length = Number(await from.ask(LENGTH_COMMANDS[type], key));
    if (type === "string") return length;
    if (length * ROW_BYTES > HUGE_BYTES) return Infinity;
    const bytes = await this.#memoryUsage(key);
    if (bytes !== undefined) return Math.max(bytes, length * ROW_BYTES);
    for await (const sample of rowsInParts(stored, { length })) {
      return length * (ROW_BYTES + sizeOf(sample) / sample.length);
    }
    return 0;
  }

  async #memoryUsage(key: RawArgument): Promise<number | undefined> {
    const ask = async (samples: number) => {
      const bytes = await this.#from.askIfSupported(
        "MEMORY",
        "USAGE",
        key,
        "SAMPLES",
        `${samples}`,
      );
      return bytes === undefined ? undefined : Number(bytes);
    };
    const estimate = await ask(SMALL_KEY_SAMPLES);
    if (!estimate || estimate <= SMALL_KEY_BYTES || estimate > HUGE_BYTES) return estimate;
    if (this.#from.store.isUpstash) return estimate;
    // Samples can miss a few very large elements. Counting them all takes time, so keys take turns.
    return await this.#budget.holding(estimate, () => ask(0));
  }
}

type Content = Omit<RedisKey, "name">;

async function readAtOnce(stored: StoredKey): Promise<Content> {
  const { from, key, type } = stored;
  const askState = type === "stream" ? await streamStateReader(from, key) : undefined;
  const [[state, all], expiresAt] = await withExpiry(
    from,
    key,
    () => Promise.all([askState?.(), allRows(stored)]),
  );
  if (!state) return { type, expiresAt, rows: all };
  const { stream, length } = state;
  const rows = all.slice(
    0,
    all.findLastIndex(([id]) => compareIds(`${id}`, stream.lastId) <= 0) + 1,
  );
  if (rows.length !== length) throw new KeyChanged();
  return { type, expiresAt, stream, rows };
}

/**
 * Parts are read at different times. If two readings in a row find the same, that is what the key
 * held between them. A stream's entries never change, so it may grow meanwhile.
 */
async function readTwice(stored: StoredKey): Promise<Content> {
  const { from, key, type } = stored;
  const askState: () => Promise<{ length: number; stream?: StreamState }> = type === "stream"
    ? await streamStateReader(from, key)
    : async () => ({ length: Number(await from.ask(LENGTH_COMMANDS[type], key)) });
  const [{ length, stream }] = await withExpiry(from, key, askState);
  const extent = { length, lastId: stream?.lastId };
  const first = new Fingerprint(type);
  for await (const rows of rowsInParts(stored, extent)) first.add(rows);
  const [between, expiresAt] = await withExpiry(from, key, askState);
  if (first.length !== length || (!stream && between.length !== length)) throw new KeyChanged();

  async function* rest() {
    const second = new Fingerprint(type);
    for await (const rows of rowsInParts(stored, extent)) {
      second.add(rows);
      yield rows;
    }
    if (`${first}` !== `${second}`) throw new KeyChanged();
  }
  return { type, expiresAt, stream, rows: [], rest: rest() };
}

/** One key of any size with all its rows in memory, and a string as one row. */
export async function readWhole(
  reader: KeyReader,
  name: RawArgument,
): Promise<RedisKey | undefined> {
  let whole: RedisKey | undefined;
  await reader.readOne(name, async ({ rest, ...key }) => {
    const rows = [key.rows, ...await Array.fromAsync(rest ?? [])].flat();
    whole = { ...key, rows: key.type === "string" ? [[await joined(rows)]] : rows };
  });
  return whole;
}

async function joined(pieces: Row[]): Promise<RawArgument> {
  const blob = new Blob(pieces.map(([piece]) => toBytes(piece) as Uint8Array<ArrayBuffer>));
  return textIfExact(await blob.bytes());
}
