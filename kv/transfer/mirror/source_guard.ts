import type { KvOperation } from "../../bulk/options.ts";
import { outerKey } from "../../bulk/read/read_page.ts";
import { countSelected } from "../../bulk/read/scan_keys.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import { whenUnlocked } from "../../bulk/when_unlocked.ts";
import type { Backend } from "../../database/backend.ts";
import type { KeyRange } from "../../database/codec/stored.ts";
import type { Queue } from "../../database/queue.ts";
import { hasGoneBack, type Origin, type Snapshot } from "../../database/reader.ts";
import { SuspectSource } from "./mirror.ts";

/** The name of the destination's note, which is the JSON of a list of `Followed`. */
const NOTE = "follows";
/** A source is not suspected of having lost its data if fewer entries than this have gone. */
const FEW_ENTRIES = 10;

/** What some keys of a destination were last copied from. */
interface Followed extends Partial<Origin> {
  ranges: KeyRange[];
  /** The source was seen to have gone back. Its later writes would hide that from the next start. */
  wentBack?: true;
}

/** Keeps a follower from mirroring a source that has lost its data over the only good copy. */
export class SourceGuard {
  readonly #from: Backend;
  readonly #to: Backend;
  readonly #selection: Selection;
  /** The destination's, if messages are carried into it. */
  readonly #queue?: Queue;
  /** The source as this run last saw it. */
  #followed?: Followed;

  constructor(from: Backend, to: Backend, selection: Selection, queue?: Queue) {
    this.#queue = queue;
    this.#from = from;
    this.#to = to;
    this.#selection = selection;
  }

  /** Before a whole pass. It throws a `SuspectSource`. */
  async check({ origin }: Snapshot, operation: KvOperation): Promise<void> {
    await this.#check(origin, operation);
    this.#followed = { ...origin, ranges: this.#selection.ranges };
  }

  async #check(origin: Origin | undefined, operation: KvOperation): Promise<void> {
    const isStart = !this.#followed;
    const known = isStart
      ? (await this.#read(operation)).filter(this.#overlaps)
      : [this.#followed!];
    // Nothing has followed into it, so it is no standby yet.
    if (known.length === 0 && this.#to.notes) return;
    if (await this.#isCopyEmpty(operation)) return;
    const before = known.filter(({ id }) => id !== undefined && origin?.id !== undefined);
    if (before.some(({ id }) => id !== origin!.id)) {
      throw suspect(
        "The source is not the database that this copy followed, so it may have lost its data",
      );
    }
    // While it runs, a follower goes along with a failover that loses the last commits.
    const lost = isStart && before.find((one) => one.wentBack || hasGoneBack(one, origin!));
    if (lost) {
      await this.#write({ ...lost, ranges: this.#selection.ranges, wentBack: true }, operation);
      throw suspect("The source has gone back to a state that is older than its copy");
    }
    if (!isStart && !this.#from.index) return;
    const readBefore = operation.read;
    const copied = await countSelected(this.#to, operation, this.#selection);
    const left = await countSelected(this.#from, operation, this.#selection);
    operation.read = readBefore;
    if (left >= copied / 2 || copied - left < FEW_ENTRIES) return;
    throw suspect(
      `The source has ${left} entries and its copy ${copied}, so it may have lost its data`,
    );
  }

  /** Notes in the destination what it follows, so that a restarted follower can check its source. */
  async remember({ origin }: Snapshot, operation: KvOperation, isWhole: boolean): Promise<void> {
    if (!isWhole && this.#followed?.versionstamp === origin?.versionstamp) return;
    const followed = { ...origin, ranges: this.#selection.ranges };
    await this.#write(followed, operation);
    this.#followed = followed;
  }

  readonly #overlaps = ({ ranges }: Followed): boolean =>
    ranges.some((a) => this.#selection.ranges.some((b) => a.start < b.end && b.start < a.end));

  async #read(operation: KvOperation): Promise<Followed[]> {
    const { notes } = this.#to;
    return JSON.parse((notes && await whenUnlocked(operation, () => notes.get(NOTE))) ?? "[]");
  }

  async #write(followed: Followed, operation: KvOperation): Promise<void> {
    const { notes } = this.#to;
    if (!notes) return;
    const others = (await this.#read(operation)).filter((one) => !this.#overlaps(one));
    await operation.request(() => notes.set(NOTE, JSON.stringify([...others, followed])));
  }

  async #isCopyEmpty(operation: KvOperation): Promise<boolean> {
    for (const range of this.#selection.ranges) {
      if (await outerKey(this.#to, operation, range)) return false;
    }
    const queue = this.#queue;
    return !queue ||
      Object.values(await operation.request(() => queue.count())).every((n) => n === 0);
  }
}

function suspect(why: string): SuspectSource {
  return new SuspectSource(
    `${why}. The copy was left as it is; set allowEmpty to mirror this source anyway`,
  );
}
