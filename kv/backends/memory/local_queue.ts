// Deno shows nobody the queue of ":memory:", so kvkit keeps those messages itself.
import { cutByWeight } from "../../../core/chunk.ts";
import type { Enqueue } from "../../database/backend.ts";
import { checkCommit } from "../../database/check_limits.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import { serialize } from "../../database/codec/value.ts";
import { backends, queueWorkers } from "../../database/handles.ts";
import { MAX_COMMIT_BYTES, MAX_COMMIT_KEY_BYTES, MAX_MUTATIONS } from "../../database/limits.ts";
import type { Content } from "../../database/queue.ts";
import type { Settings } from "../../database/settings.ts";
import { messageValue } from "../../database/to_entry.ts";
import { Workers } from "../../database/workers.ts";
import { Clock } from "./clock.ts";
import { MemoryQueue, type WriteUndelivered } from "./memory_queue.ts";

type EnqueueParameters = Parameters<Deno.AtomicOperation["enqueue"]>;

/** The queue of a store that Deno keeps in memory. */
export class LocalQueue implements Disposable {
  readonly #clock = new Clock({ runs: true });
  readonly #closing = new AbortController();
  readonly #queue: MemoryQueue;

  /** Takes over the `listenQueue` of `kv`. */
  constructor(kv: Deno.Kv, settings: Settings) {
    this.#queue = new MemoryQueue(
      this.#clock,
      // Not through the handle itself, whose calls are traced.
      (message) => writeUndelivered(backends.get(kv)!.native!, message).catch(settings.onError),
    );
    const workers = new Workers(this.#queue, settings, this.#closing.signal);
    queueWorkers.set(kv, workers);
    kv.listenQueue = (handler) => workers.listen(handler);
  }

  /**
   * Checks the messages of a commit that also has this many `mutations`. The function that it gives
   * adds them, once Deno has committed the rest.
   */
  prepare(messages: PendingMessage[], mutations: number): () => void {
    if (mutations + messages.length > MAX_MUTATIONS) {
      throw new TypeError(`Too many mutations (max ${MAX_MUTATIONS})`);
    }
    const enqueues = messages.map(({ content, options }): Enqueue & Content => ({
      ...content,
      delay: options?.delay ?? 0,
      backoffSchedule: options?.backoffSchedule,
      keysIfUndelivered: options?.keysIfUndelivered?.map(encodeKey) ?? [],
    }));
    checkCommit({ checks: [], mutations: [], enqueues });
    return () => {
      for (const enqueue of enqueues) this.#queue.add(enqueue);
      this.#clock.wakeAll();
    };
  }

  /** Takes a value that Deno's own `enqueue` has accepted, as it is now. */
  capture(...[value, options]: EnqueueParameters): PendingMessage {
    try {
      return { content: { payload: serialize(value) }, options };
    } catch {
      return { content: { payload: serialize(undefined), clone: cloneAsDeno(value) }, options };
    }
  }

  [Symbol.dispose](): void {
    this.#closing.abort();
  }
}

/** A message of a commit that has not been made yet. */
export interface PendingMessage {
  content: Content;
  options: EnqueueParameters[1];
}

/** Deno keeps a Blob or a CryptoKey, and makes an empty object of what cannot be cloned, such as a URL. */
function cloneAsDeno(value: unknown): unknown {
  try {
    return structuredClone(value);
  } catch {
    const v8 = globalThis.process.getBuiltinModule("node:v8");
    return v8.deserialize(v8.serialize(value));
  }
}

/** In one commit, unless the copies of the message are together too large for one. */
async function writeUndelivered(kv: Deno.Kv, ...[message]: Parameters<WriteUndelivered>) {
  const weigh = ({ length }: string) =>
    Math.max(
      1 / MAX_MUTATIONS,
      length / MAX_COMMIT_KEY_BYTES,
      (2 * length + message.payload.length) / MAX_COMMIT_BYTES,
    );
  await Promise.all(
    cutByWeight(message.keysIfUndelivered, weigh).map((keys) => {
      const [atomic, value] = [kv.atomic(), messageValue(message)];
      for (const key of keys) atomic.set(decodeKey(key), value);
      return atomic.commit();
    }),
  );
}
