import { Buffer } from "node:buffer";
import { backoff } from "../../../core/retry.ts";
import { monotonicNow, pause } from "../../../core/timers.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { isUnavailable, TransientError } from "../../database/errors.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import { callData, fromNetwork, invalidResponse, parseReply, type Post } from "./http.ts";
import { FRAME_HEADER_BYTES, toWatchState, type WatchState } from "./replies.ts";
import { watchRequest } from "./requests.ts";
import type { Session } from "./session.ts";

/** As in Deno's client. Ten entries need under a megabyte. */
const MAX_FRAME_BYTES = 16 * 1024 * 1024;
/** A connection that ends sooner than this counts as a failure, and the next waits longer. */
const STEADY_MS = 5000;

/**
 * The states of `keys`, through any number of connections. An outage is reported to `onError` once,
 * and waited out. A connection that is silent for a minute is replaced, since it may be dead.
 */
export async function* watchRemote(
  session: Session,
  keys: ByteText[],
  cancelled: AbortSignal,
  onError: (error: unknown) => void,
): AsyncGenerator<WatchState, void> {
  const signal = AbortSignal.any([cancelled, session.closed]);
  const body = watchRequest(keys);
  let lastStamps: string | undefined;
  let isReported = false;
  for (let failures = 0; !signal.aborted; await pause(backoff(++failures), signal)) {
    try {
      using connection = await connect(session, body, keys.length, signal);
      const connectedAt = monotonicNow();
      isReported = false;
      // A new connection starts with the current state, which is passed on only if it has changed.
      if (stampsOf(connection.state) !== lastStamps) yield connection.state;
      do {
        lastStamps = stampsOf(connection.state);
        const hasEnded = !await connection.advance().finally(() => {
          if (monotonicNow() - connectedAt > STEADY_MS) failures = 0;
        });
        if (hasEnded) break;
        yield connection.state;
      } while (!signal.aborted);
    } catch (error) {
      if (signal.aborted || error instanceof TransientError) continue;
      if (!isUnavailable(error)) throw error;
      if (!isReported) onError(error);
      isReported = true;
    }
  }
}

/** Resolves once the first state has come. */
function connect(
  session: Session,
  body: Uint8Array,
  keyCount: number,
  signal: AbortSignal,
): Promise<Connection> {
  return session.run(async ({ strong, token, headers, version }, abort) => {
    const request = { url: `${strong}/watch`, token, headers, body };
    if (version < 3) {
      throw new KvStoreError("REFUSED", "This server speaks KV Connect 2, which has no watch");
    }
    const response = await callData(request, abort);
    const connection = new Connection(request, abort, response, keyCount, signal);
    try {
      if (await connection.advance()) return connection;
      throw new TransientError(`The watch at '${request.url}' ended at once`, "maybe");
    } catch (error) {
      connection[Symbol.dispose]();
      throw error;
    }
  }, { signal });
}

class Connection implements Disposable {
  state: WatchState;
  readonly #request: Post;
  readonly #abort: AbortController;
  readonly #signal: AbortSignal;
  readonly #chunks: ReadableStreamDefaultReader<Uint8Array>;
  #unread: Buffer = Buffer.alloc(0);

  constructor(
    request: Post,
    abort: AbortController,
    response: Response,
    keyCount: number,
    signal: AbortSignal,
  ) {
    this.state = Array(keyCount).fill(undefined);
    this.#request = request;
    this.#abort = abort;
    this.#signal = signal;
    this.#chunks = response.body!.getReader();
    signal.addEventListener("abort", this[Symbol.dispose]);
  }

  /** Waits for the next state. False means that the server has ended the stream. */
  async advance(): Promise<boolean> {
    const { url } = this.#request;
    while (true) {
      const header = await this.#take(FRAME_HEADER_BYTES);
      if (!header) return false;
      const length = header.readUInt32LE();
      if (length > MAX_FRAME_BYTES) throw invalidResponse(url, "its reply is not a watch");
      const isPing = length === 0;
      if (isPing) continue;
      const frame = await this.#take(length);
      if (!frame) return false;
      this.state = parseReply(url, () => toWatchState(frame, this.state));
      return true;
    }
  }

  readonly [Symbol.dispose] = (): void => {
    this.#signal.removeEventListener("abort", this[Symbol.dispose]);
    this.#chunks.cancel().catch(() => {});
  };

  async #take(length: number): Promise<Buffer | undefined> {
    const parts: Uint8Array[] = [this.#unread];
    for (let size = this.#unread.length; size < length;) {
      const { value } = await fromNetwork(this.#request, this.#abort, this.#chunks.read());
      if (!value) return undefined;
      parts.push(value);
      size += value.length;
    }
    const bytes = parts.length === 1 ? this.#unread : Buffer.concat(parts);
    this.#unread = bytes.subarray(length);
    return bytes.subarray(0, length);
  }
}

function stampsOf(state: WatchState): string {
  return state.map((entry) => entry?.versionstamp).join();
}
