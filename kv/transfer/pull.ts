import type { MultiResult, Progress } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { TempFile } from "../../core/temp_file.ts";
import { connect, connectUrl } from "../address/connect.ts";
import { backendOf } from "../backends/backend_of.ts";
import { isStore, type KvOptions, withStore } from "../bulk/options.ts";
import { outerKey } from "../bulk/read/read_page.ts";
import { scanPortable } from "../bulk/read/scan_pages.ts";
import { type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { snapshotOf } from "../bulk/read/snapshot.ts";
import { expiryFunction } from "../bulk/write/expiry.ts";
import { messagesLeftIn } from "../queue/move_messages.ts";
import { pairSpans } from "./compare/pairs.ts";
import { isSameStore } from "./is_same_store.ts";
import { Mirror } from "./mirror/mirror.ts";
import type { RestoreOptions } from "./restore.ts";
import { spool } from "./spool.ts";

const SAME_STORE = "The remote and the local store are the same";

/** How far a pull has come. */
export interface PullProgress extends Progress {
  /** Entries read from the remote. `done` stays 0 until all are. */
  read: number;
}

/** Options of {@linkcode replaceLocalDataWithRemote}. `kv` is the local store. */
export interface PullOptions
  extends KvOptions, ExcludeOptions, Pick<RestoreOptions, "expireIn" | "dryRun" | "onDelete"> {
  /**
   * Accept a remote that has no keys at all, and so empty the local store.
   * @default {false}
   */
  allowEmpty?: boolean;
  /** Called after each batch. `done` counts entries compared and then entries deleted. */
  onProgress?(progress: PullProgress): void;
}

/** What a pull did. `count` is the entries written, and `skipped`, if any, those that were equal. */
export type PullResult = MultiResult & {
  /** Local entries deleted because the remote does not have them. */
  deleted: number;
};

export async function pull(
  remote: string | URL | Deno.Kv,
  selectors: KvSelectors,
  options: PullOptions,
): Promise<PullResult> {
  const source = isStore(remote) ? remote : connectUrl(remote);
  if (source === options.kv) throw new TypeError(SAME_STORE);
  // A bad one is refused before anything is read.
  expiryFunction(options.expireIn);
  if (Array.isArray(selectors) && selectors.length === 0) return { ok: true, count: 0, deleted: 0 };
  const selection = new Selection(selectors, options.exclude);

  let read = 0;
  const onProgress = (progress: Progress) => options.onProgress?.({ ...progress, read });
  return await withStore(
    traced("replaceLocalDataWithRemote", { ...options, onProgress }),
    async (local, operation) => {
      async function* readRemote() {
        using opened = typeof source === "string" ? await connect(source, operation) : undefined;
        const from = backendOf(opened ?? source as Deno.Kv);
        if (await isSameStore(from, local, operation, { mayWrite: !options.dryRun })) {
          throw new TypeError(SAME_STORE);
        }
        await using still = await snapshotOf(from, operation);
        for await (const span of scanPortable(still, operation, selection)) {
          read += span.page.length;
          operation.reportProgress();
          yield span;
        }
        const mayGoOn = read > 0 || options.allowEmpty ||
          await outerKey(still, operation);
        await still.verify();
        if (mayGoOn) return;
        throw new Error("The remote has no keys at all; set allowEmpty if that is intended");
      }

      await using file = new TempFile();
      const spans = await spool(readRemote(), file);
      const mirror = new Mirror(local, operation, options);
      await mirror.write(pairSpans(spans, local, operation));
      await mirror.deleteRest(selection);
      const { skipped, ...result } = mirror.result();
      const left = isStore(source) && await messagesLeftIn(source, options);
      return { ...result, ...skipped > 0 && { skipped }, ...left };
    },
  );
}
