import { type ByteText, isOneKey, type ReadRange } from "../../codec/stored.ts";
import type { Mutation } from "../backend.ts";

/**
 * The reads of a tick go together, and so do its commits. Where that would let a call overtake an
 * earlier one on the same key, what has been gathered is sent first.
 */
export class CallOrder {
  readonly #sendGathered: () => void;
  #read?: Set<ByteText>;
  #written?: Set<ByteText>;
  #hasList = false;
  #isScheduled = false;

  constructor(sendGathered: () => void) {
    this.#sendGathered = sendGathered;
  }

  beforeRead(ranges: ReadRange[]): void {
    const [written, isList] = [this.#written, !ranges.every(isOneKey)];
    if (written && (isList || ranges.some(({ start }) => written.has(start)))) this.#send();
    this.#hasList ||= isList;
    for (const { start } of ranges) (this.#read ??= new Set()).add(start);
    this.#schedule();
  }

  beforeCommit(mutations: Mutation[]): void {
    const read = this.#read;
    if (read && (this.#hasList || mutations.some(({ key }) => read.has(key)))) this.#send();
    for (const { key } of mutations) (this.#written ??= new Set()).add(key);
    this.#schedule();
  }

  /** At the tick's first call, so that its last are sent before Upstash's request leaves. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    Promise.resolve().then(() => {
      this.#isScheduled = false;
      this.#send();
    });
  }

  #send(): void {
    this.#read = this.#written = undefined;
    this.#hasList = false;
    this.#sendGathered();
  }
}
