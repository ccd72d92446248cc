import type { Mutation } from "../../database/backend.ts";
import {
  type ByteText,
  isOneKey,
  type KeyRange,
  type ReadRange,
} from "../../database/codec/stored.ts";

/**
 * The reads of a tick go together, and so do its commits. Where that would let a call overtake an
 * earlier one on the same key, what has been gathered is sent first.
 */
export class CallOrder {
  readonly #sendGathered: (moreFollows: boolean) => void;
  #read?: Keys;
  #listed?: KeyRange[];
  #written?: Keys;
  #isScheduled = false;

  /** `moreFollows` says that later calls of this tick must not overtake what is sent. */
  constructor(sendGathered: (moreFollows: boolean) => void) {
    this.#sendGathered = sendGathered;
  }

  beforeRead(ranges: ReadRange[]): void {
    const written = this.#written?.toSet();
    const isWritten = (range: ReadRange) =>
      isOneKey(range)
        ? written!.has(range.start)
        : written!.values().some((key) => mayHold(range, key));
    if (written && ranges.some(isWritten)) this.#send(true);
    for (const range of ranges) {
      if (isOneKey(range)) (this.#read ??= new Keys()).added.push(range.start);
      else (this.#listed ??= []).push(range);
    }
    this.#schedule();
  }

  beforeCommit(mutations: Mutation[]): void {
    const [read, listed] = [this.#read?.toSet(), this.#listed];
    const isRead = ({ key }: Mutation) =>
      read?.has(key) || listed?.some((range) => mayHold(range, key));
    if ((read || listed) && mutations.some(isRead)) this.#send(true);
    for (const { key } of mutations) (this.#written ??= new Keys()).added.push(key);
    this.#schedule();
  }

  /** Scheduled by the tick's first call, so that it runs before Upstash's client sends its batch. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    Promise.resolve().then(() => {
      this.#isScheduled = false;
      this.#send(false);
    });
  }

  #send(moreFollows: boolean): void {
    this.#read = this.#listed = this.#written = undefined;
    this.#sendGathered(moreFollows);
  }
}

/** Hashes its keys only when one is looked for. Most ticks only read, or only write. */
class Keys {
  readonly added: ByteText[] = [];
  readonly #set = new Set<ByteText>();

  toSet(): Set<ByteText> {
    while (this.added.length > 0) this.#set.add(this.added.pop()!);
    return this.#set;
  }
}

/** Whether the range holds `key`, or one that a versionstamp at its end could make of it. */
function mayHold({ start, end }: KeyRange, key: ByteText): boolean {
  return key < end && (key >= start || start.startsWith(key));
}
