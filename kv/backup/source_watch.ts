import { hasGoneBack } from "../database/reader.ts";
import type { BackupSettings, Point } from "./backup_file.ts";
import type { PointWriter } from "./point_writer.ts";

type Source = BackupSettings["source"];

/** A wipe takes several passes, so the entries are compared with their peak of this long ago. */
const WIPE_MS = 60_000;
/** Losing fewer entries than this is no sign of a wipe, unless they were the last. */
const FEW_ENTRIES = 10;

/** Notices that the source of a backup was replaced, rolled back or wiped. */
export class SourceWatch {
  #peak?: Pick<Point, "lasting" | "until">;

  /** A sentence about the point that `writer` has, and that follows `previous`. */
  warning(
    before: Source | undefined,
    now: Source,
    previous: Point | undefined,
    writer: PointWriter,
  ): string | undefined {
    if (!before || !previous) return undefined;
    const what = this.#describe(before, now, previous, writer);
    return what &&
      `${what}. The earlier points stay, up to ${new Date(previous.until).toISOString()}`;
  }

  noteStored(point: Point, warning?: string): void {
    const peak = this.#peak;
    const isPast = !peak || point.lasting >= peak.lasting || point.until > peak.until + WIPE_MS;
    if (warning || isPast) this.#peak = point;
  }

  #describe(before: Source, now: Source, previous: Point, writer: PointWriter): string | undefined {
    if (before.id !== now.id) return "The source was replaced: it is another database than before";
    // Each write since the last pass has a later versionstamp than that pass knew. A failover can
    // lose the mark of the last snapshot alone, and then no entry is missing.
    const [last, oldest] = [before.versionstamp, writer.oldestNewStamp];
    const mayHaveLost = writer.counts.deleted > 0 || now.versionstamp! < last!;
    if (last && ((oldest && oldest <= last) || (mayHaveLost && hasGoneBack(before, now)))) {
      return "The source was rolled back or replaced: it has lost writes that were recorded";
    }
    const [had, has] = [Math.max(this.#peak?.lasting ?? 0, previous.lasting), writer.lasting];
    if (has >= had / 2 || (has > 0 && had - has < FEW_ENTRIES)) return undefined;
    return `The source may have been wiped: of ${had} entries that do not expire, ${has} are left`;
  }
}
