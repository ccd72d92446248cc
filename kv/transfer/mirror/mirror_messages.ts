import { chunk } from "../../../core/chunk.ts";
import { unlessAborted } from "../../../core/promises.ts";
import type { KvOperation } from "../../bulk/options.ts";
import { checkPortable, type Queue, type Receive } from "../../database/queue.ts";
import type { MessageChanges } from "../../database/reader.ts";

const IDS_AT_ONCE = 500;

/** Keeps the messages that came from one queue in step with it, in another. */
export class MessageMirror {
  /** How many messages the destination has gained in all. */
  added = 0;
  readonly from: Queue;
  readonly to: Queue;
  readonly #isOnlySource: boolean;
  #apply?: Receive;

  /** Unless `from` is the only source, a message that `to` received earlier may be another's. */
  constructor(from: Queue, to: Queue, { isOnlySource }: { isOnlySource: boolean }) {
    this.from = from;
    this.to = to;
    this.#isOnlySource = isOnlySource;
  }

  /** Gives the number of messages that it wrote or removed. */
  async carry({ isWhole, pages }: MessageChanges, operation: KvOperation): Promise<number> {
    if (isWhole) this.#apply = this.to.receiver({ replaces: true });
    const stale = isWhole ? await this.#movedBefore(operation) : undefined;
    let carried = 0;
    const apply: Receive = async (page) => {
      carried += page.present.length + page.gone.length;
      const added = await operation.request(() => this.#apply!(page));
      return this.added += added;
    };
    for await (const page of pages) {
      checkPortable(page.present);
      for (const { id } of page.present) stale?.delete(id);
      if (page.present.length + page.gone.length > 0) await apply(page);
    }
    for (const gone of chunk([...stale ?? []], IDS_AT_ONCE)) await apply({ present: [], gone });
    return carried;
  }

  /** The messages that have gone between the two, in either direction. */
  async #movedBefore({ stopped }: KvOperation): Promise<Set<string>> {
    // This is any number of requests, so the timeout of one does not fit it.
    const lists = [this.from, ...this.#isOnlySource ? [this.to] : []].map((one) => one.received());
    return new Set((await unlessAborted(Promise.all(lists), stopped)).flat());
  }
}
