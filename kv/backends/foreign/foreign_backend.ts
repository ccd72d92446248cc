import type { Backend, Commit, CommitOutcome } from "../../database/backend.ts";
import { compact } from "../../database/codec/compact.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import { LazyEntry } from "../../database/codec/lazy_entry.ts";
import type { ByteText, ReadRange, StoredEntry } from "../../database/codec/stored.ts";
import { decodeValue } from "../../database/codec/value.ts";
import { brokenLimit } from "../../database/errors.ts";
import { MAX_READ_RANGES } from "../../database/limits.ts";
import type { Traits } from "../../database/reader.ts";
import { readThroughList } from "./read_through_list.ts";
import { toAtomic } from "./to_atomic.ts";

/** Any `Deno.Kv`, reached through its public methods alone. */
export class ForeignBackend implements Backend {
  readonly traits: Traits = { showsExpiry: false, isLocal: false, keysPerRead: MAX_READ_RANGES };
  /** It may be a remote of Deno's own, which sends a commit again when its reply is lost. */
  readonly lostReplies: Backend["lostReplies"] = "repeated";
  readonly native: Deno.Kv;
  readonly read: Backend["read"] = this.readBulk;
  protected readonly send = (atomic: Deno.AtomicOperation) => atomic.commit();

  constructor(kv: Deno.Kv) {
    this.native = kv;
  }

  readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    return readThroughList(this.native, ranges);
  }

  async commit(commit: Commit): Promise<CommitOutcome> {
    const result = await this.send(toAtomic(this.native, commit)).catch((error) => {
      if (brokenLimit(error)?.measure !== "entry") throw error;
      // A value that came out of a store may fit into one again only in its fewest bytes.
      const compacted = toAtomic(this.native, commit, (stored) => compact(decodeValue(stored)));
      return this.send(compacted);
    });
    return result.ok ? result.versionstamp : [];
  }

  async *watch(
    keys: ByteText[],
    signal: AbortSignal,
  ): AsyncGenerator<(StoredEntry | undefined)[], void> {
    const states = this.native.watch(keys.map(decodeKey), { raw: true }).getReader();
    const cancel = () => states.cancel().catch(() => {});
    signal.addEventListener("abort", cancel);
    try {
      for (let entries; !signal.aborted && (entries = (await states.read()).value);) {
        yield entries.map(({ key, value, versionstamp }) =>
          versionstamp === null ? undefined : new LazyEntry(key, value, versionstamp)
        );
      }
    } finally {
      signal.removeEventListener("abort", cancel);
      await cancel();
    }
  }

  close(): Promise<void> {
    return Promise.try(() => this.native.close());
  }
}
