import { startInterval, stopTimer, type Timer, unrefTimer } from "../../../core/timers.ts";
import { copyKey } from "../../database/codec/copy_input.ts";
import { isLocked } from "../../database/errors.ts";
import type { FileAccess } from "./file_access.ts";

/** How often to ask whether the file has changed, while a watch waits. */
const POLL_MS = 400;

type State = Deno.KvEntryMaybe<unknown>[];

/**
 * Deno's `watch` hears only of the commits that go through Deno in this process. These watches also
 * read their keys again whenever SQLite says that anyone has changed the file.
 */
export class FileWatches {
  readonly #file: FileAccess;
  /** Wakes each watch whose reader is waiting. */
  readonly #waiting = new Set<() => void>();
  #timer?: Timer;
  /** Changes with every commit to the file. */
  #version: unknown;

  /** Takes over the `watch` of `kv`. */
  constructor(file: FileAccess, kv: Deno.Kv) {
    this.#file = file;
    file.closed.addEventListener("abort", () => this.#stopPolling());
    const watch = kv.watch.bind(kv);
    const getMany = kv.getMany.bind(kv);
    kv.watch = ((keys: Deno.KvKey[], options?: { raw?: boolean }) => {
      const own = watch(keys, { raw: true });
      const watched = keys.map(copyKey);
      return this.#merge(own.getReader(), () => getMany(watched), options?.raw);
    }) as Deno.Kv["watch"];
  }

  /** Wakes the watches if the file has changed. */
  readonly poll = (): void => {
    if (this.#waiting.size === 0) return this.#stopPolling();
    const before = this.#version;
    try {
      this.#version = this.#file.reader.value("PRAGMA data_version");
    } catch {
      // The file is locked, or has a newer schema. The watches ask Deno instead.
      this.#version = Symbol();
    }
    if (this.#version !== before) this.#waiting.forEach((wake) => wake());
  };

  /** `own` is Deno's watch. It keeps the process alive, and ends the stream when the store closes. */
  #merge(own: ReadableStreamDefaultReader<State>, read: () => Promise<State>, raw = false) {
    let ownNext: Promise<ReadableStreamReadResult<State>> | undefined;
    let hasOwnNews = false;
    /** Once a read has found news, a state that Deno had ready may be older than the last given. */
    let isAheadOfOwn = false;
    let versionRead: unknown;
    let lastStamps: string | undefined;
    let wake = () => {};
    const onOwnNews = () => (hasOwnNews = true, wake());
    const readAgain = async () => {
      versionRead = this.#version;
      try {
        return await read();
      } catch (error) {
        if (!this.#file.closed.aborted && !isLocked(error)) throw (await own.cancel(), error);
        // The next poll finds another version than this, so the keys are read once more.
        versionRead = this.#version = Symbol();
      }
    };

    const pull = async (controller: ReadableStreamDefaultController<State>) => {
      while (true) {
        if (!ownNext) (ownNext = own.read()).then(onOwnNews, onOwnNews);
        if (!hasOwnNews && (lastStamps === undefined || versionRead === this.#version)) {
          await new Promise<void>((resolve) => this.#wait(wake = resolve));
          this.#waiting.delete(wake);
          continue;
        }
        const isOwn = hasOwnNews;
        let state: State | undefined;
        if (isOwn) {
          state = (await ownNext).value;
          [ownNext, hasOwnNews] = [undefined, false];
          if (!state) return controller.close();
        }
        if (!isOwn || isAheadOfOwn) state = await readAgain();
        const stamps = state?.map(({ versionstamp }) => versionstamp).join();
        if (!state || (stamps === lastStamps && !(raw && isOwn))) continue;
        isAheadOfOwn ||= !isOwn;
        lastStamps = stamps;
        return controller.enqueue(state);
      }
    };
    // Deno's stream reads one state ahead. A second buffer would keep an unread watch alive.
    return new ReadableStream<State>({ pull, cancel: () => own.cancel() }, { highWaterMark: 0 });
  }

  #wait(wake: () => void): void {
    this.#waiting.add(wake);
    if (!this.#timer && !this.#file.closed.aborted) {
      unrefTimer(this.#timer = startInterval(this.poll, POLL_MS));
    }
  }

  #stopPolling(): void {
    stopTimer(this.#timer);
    this.#timer = undefined;
  }
}
