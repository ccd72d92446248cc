import { cutByWeight } from "../../../core/chunk.ts";
import { Limiter } from "../../../core/limiter.ts";
import type { Backend, Commit, CommitOutcome } from "../../database/backend.ts";
import {
  type ByteText,
  isOneKey,
  type ReadRange,
  type StoredEntry,
} from "../../database/codec/stored.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import { MAX_READ_RANGES } from "../../database/limits.ts";
import { freeBuffers, type Traits } from "../../database/reader.ts";
import type { Settings } from "../../database/settings.ts";
import { TickBatch, type Waiting } from "../../database/tick_batch.ts";
import { callData, fromNetwork, parseReply } from "./http.ts";
import type { Metadata } from "./metadata.ts";
import { toOutcome, toPages, type WatchState } from "./replies.ts";
import { readRequest, writeRequest } from "./requests.ts";
import { closedError, Session } from "./session.ts";
import { watchRemote } from "./watch_remote.ts";

/** Over HTTP/1.1 each request in flight takes a socket, of which a process has only so many. */
const MOST_IN_FLIGHT = 128;
/** A reply may have 64 MB. */
const LONGEST_DOWNLOAD_MS = 600_000;

type Get = Waiting<ReadRange[], StoredEntry[][]>;

/** A database on a KV Connect server. */
export class ConnectBackend implements Backend {
  readonly traits: Traits = { showsExpiry: false, isLocal: false, keysPerRead: MAX_READ_RANGES };
  readonly lostReplies = "reported";
  readonly release = freeBuffers;
  readonly session: Session;
  readonly #settings: Settings;
  readonly #strongGets = this.#batchOfGets(true);
  readonly #eventualGets = this.#batchOfGets(false);
  readonly #inFlight = new Limiter(MOST_IN_FLIGHT);

  /** Sends nothing. */
  constructor(url: string, token: string, settings: Settings) {
    this.session = new Session(url, token);
    this.#settings = settings;
  }

  read(ranges: ReadRange[], consistency?: Deno.KvConsistencyLevel): Promise<StoredEntry[][]> {
    const strong = consistency !== "eventual";
    if (ranges.length === 0 || !ranges.every(isOneKey)) return this.#request(ranges, strong);
    return (strong ? this.#strongGets : this.#eventualGets).add(ranges);
  }

  /** In a request of its own, so that the memory of the reply is the caller's alone. */
  readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    return this.#request(ranges);
  }

  #request(ranges: ReadRange[], strong = true): Promise<StoredEntry[][]> {
    if (this.session.closed.aborted) return Promise.reject(closedError());
    if (ranges.length === 0) return Promise.resolve([]);
    const body = readRequest(ranges);
    return this.session.run(async (metadata, abort) => {
      const asked = { ranges: ranges.length, strong, version: metadata.version };
      const readAt = async (endpoint: string) => {
        const url = `${endpoint}/snapshot_read`;
        const reply = await this.#call(url, metadata, body, abort);
        return parseReply(url, () => toPages(reply, asked));
      };
      if (!strong && metadata.eventual) {
        try {
          return await readAt(metadata.eventual);
        } catch (error) {
          // The strong endpoint serves these reads too, and will say so if the fault is theirs.
          metadata.eventual = undefined;
          // An attempt that met silence can send nothing more, so the next one asks there.
          if (abort.signal.aborted) throw error;
        }
      }
      return await readAt(metadata.strong);
    });
  }

  commit(commit: Commit): Promise<CommitOutcome> {
    if (this.session.closed.aborted) return Promise.reject(closedError());
    const body = writeRequest(commit);
    return this.session.run(async (metadata, abort) => {
      const url = `${metadata.strong}/atomic_write`;
      const reply = await this.#call(url, metadata, body, abort, true);
      return parseReply(url, () => toOutcome(reply));
    }, { once: true });
  }

  watch(keys: ByteText[], signal: AbortSignal): AsyncGenerator<WatchState, void> {
    return watchRemote(this.session, keys, signal, this.#settings.onError);
  }

  close(): Promise<void> {
    this.#strongGets.flush();
    this.#eventualGets.flush();
    return this.session.close();
  }

  /** The gets of one tick share requests. Commits cannot, since they would share a versionstamp. */
  #batchOfGets(strong: boolean): TickBatch<ReadRange[], StoredEntry[][]> {
    return new TickBatch((gets) => {
      for (const run of cutByWeight(gets, ({ request }) => request.length / MAX_READ_RANGES)) {
        this.#get(run, strong);
      }
    });
  }

  async #get(gets: Get[], strong: boolean): Promise<void> {
    try {
      const pages = await this.#request(gets.flatMap(({ request }) => request), strong);
      for (const { request, resolve } of gets) resolve(pages.splice(0, request.length));
    } catch (error) {
      const code = error instanceof KvStoreError && error.code;
      // One caller's key may be the cause, and must not fail the others.
      const asksApart = gets.length > 1 && (code === "REFUSED" || code === "INVALID_RESPONSE") &&
        !this.session.closed.aborted;
      for (const get of gets) {
        if (asksApart) this.#get([get], strong);
        else get.reject(error);
      }
    }
  }

  #call(
    url: string,
    { token, headers }: Metadata,
    body: Uint8Array,
    abort: AbortController,
    once = false,
  ): Promise<Uint8Array> {
    return this.#inFlight.holding(1, async () => {
      const request = { url, token, headers, body, once };
      const response = await callData(request, abort);
      return await fromNetwork(request, abort, response.bytes(), LONGEST_DOWNLOAD_MS);
    });
  }
}
