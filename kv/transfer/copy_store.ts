import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import { schedule } from "../../core/bulk/scheduler.ts";
import type { BulkOptions, MultiResult } from "../../core/bulk/types.ts";
import { backendOf } from "../backends/backend_of.ts";
import type { KvOperation } from "../bulk/options.ts";
import { toLazyEntry } from "../bulk/read/decode_entries.ts";
import { scanPages, scanPortable } from "../bulk/read/scan_pages.ts";
import { EVERYTHING, type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { snapshotOf } from "../bulk/read/snapshot.ts";
import { transformed, type TransformOptions } from "../bulk/read/transform.ts";
import { expiryFunction, toCopy } from "../bulk/write/expiry.ts";
import type { Backend } from "../database/backend.ts";
import type { StoredEntry } from "../database/codec/stored.ts";
import type { Reader } from "../database/reader.ts";
import { workersOf } from "../database/handles.ts";
import { messagesLeftIn, moveMessages } from "../queue/move_messages.ts";
import { isSameStore } from "./is_same_store.ts";
import { Follower } from "./mirror/follow.ts";
import { emptySource, Mirror } from "./mirror/mirror.ts";
import { MessageMirror } from "./mirror/mirror_messages.ts";
import type { FollowPass } from "./mirror/pass_loop.ts";
import { RESTORE_OPTIONS, type RestoreOptions, targetFor } from "./restore.ts";

/** Options of a copy between Deno KV stores. */
export interface KvCopyOptions
  extends BulkOptions, ExcludeOptions, RestoreOptions, TransformOptions {
  /**
   * The entries to copy.
   * @default {{ prefix: [] }}
   */
  selector?: KvSelectors;
  /**
   * Accept a source of which nothing is selected. With false, that rejects. With `follow`, true also
   * accepts a source that is not the database that was followed before, or that has lost its data.
   * @default {true, and false with `mirror`}
   */
  allowEmpty?: boolean;
  /**
   * Mirror again and again until this signal aborts, then make a last pass and resolve. Stop the
   * app before you abort it. `signal` still cancels the copy.
   *
   * From a file or a server, a pass reads only what has changed, about once a second, and every
   * 15 s on Upstash. Any other source is read whole each time, with a rest of nine times as long
   * and at least 10 s. A pass that fails is tried again, and the last one for `timeout` seconds. A
   * key that fails ends the copy at once.
   */
  follow?: AbortSignal;
  /**
   * Also carry the queue's messages, with their ids, due times, backoff schedules and
   * `keysIfUndelivered`, after the entries, and with `follow` in every pass. Both stores must be local or a server, from
   * `openKv`. The source keeps its messages, so run workers on one side only. A rerun doubles none, also
   * after the destination has delivered them.
   * @default {false}
   */
  queue?: boolean;
  /** Called after each pass of `follow`, also one that failed. */
  onPass?(pass: FollowPass): void;
}

export async function copyStore(
  from: Deno.Kv,
  to: Deno.Kv,
  options: KvCopyOptions,
): Promise<MultiResult> {
  checkCopyOptions(options);
  const { selector = EVERYTHING, exclude, dryRun, follow } = options;
  const selection = new Selection(selector, exclude);
  // A queue that is out of reach is refused before any entry is copied.
  const queues = options.queue && {
    from: workersOf(from).queue,
    to: dryRun ? undefined : workersOf(to).queue,
  };
  const [source, destination] = [backendOf(from), backendOf(to)];
  // Writing an entry over itself could drop its expiry, or undo a newer write.
  const ontoItself = await new Operation<Deno.KvKey>(options).run(async (operation) => {
    const isSame = await isSameStore(source, destination, operation, { mayWrite: !dryRun });
    if (isSame && follow) throw new TypeError("A store cannot follow itself");
    if (isSame && options.transform) {
      throw new TypeError(
        "Both ends are one store. To change its entries in place, use updateEach",
      );
    }
    return isSame;
  });
  // A mirror of some keys may be one of several into the same store.
  const isOnlySource = new Selection(selector).isEverything;
  if (follow) {
    const messages = queues
      ? new MessageMirror(queues.from, queues.to!, { isOnlySource })
      : undefined;
    const result = await new Follower(source, destination, selection, {
      ...options,
      follow,
      messages,
    }).run();
    const carried = messages && result.ok && { messages: messages.added };
    return { ...result, ...carried || await messagesLeftIn(from, options) };
  }
  const result = await copyOnce(source, destination, selection, options, ontoItself);
  if (ontoItself) return result;
  // Handlers at the destination would run without the entries that failed.
  if (!queues || !result.ok) return { ...result, ...await messagesLeftIn(from, options) };
  const mirror = isOnlySource && options.mirror;
  return await new Operation<Deno.KvKey>({ ...options, onProgress: undefined }).run(
    async (operation) => {
      operation.applied = result.count;
      return { ...result, messages: await moveMessages(queues, operation, mirror) };
    },
  );
}

function checkCopyOptions(options: KvCopyOptions): void {
  const own = ["selector", "exclude", "allowEmpty", "follow", "onPass", "queue", "transform"];
  checkOptions(options, [...own, ...RESTORE_OPTIONS]);
  expiryFunction(options.expireIn);
  const { follow, mirror, overwrite, dryRun } = options;
  if (options.transform && (mirror || follow)) {
    throw new TypeError("transform cannot go with mirror or follow, which make both ends equal");
  }
  if (follow && (mirror === false || overwrite === false || dryRun)) {
    throw new TypeError(
      "follow is a mirror that writes, so it goes without dryRun or a false mirror or overwrite",
    );
  }
}

function copyOnce(
  from: Backend,
  to: Backend,
  selection: Selection,
  options: KvCopyOptions,
  ontoItself: boolean,
): Promise<MultiResult> {
  const { mirror, allowEmpty = !mirror } = options;
  const expiryOf = expiryFunction(options.expireIn);
  return new Operation<Deno.KvKey>(options).run(async (operation) => {
    await using source = await snapshotOf(from, operation);
    if (mirror && !ontoItself) {
      const destination = new Mirror(to, operation, options);
      await destination.copyAll(source, selection, allowEmpty);
      return destination.result();
    }
    await schedule(operation, targetFor(to, operation, options), async (add) => {
      for await (const page of pagesToCopy(source, operation, selection, options)) {
        if (ontoItself) operation.skipped += page.length;
        else await add(page, (entry) => toCopy(to, operation, entry, expiryOf));
      }
    });
    await source.verify();
    const { applied, skipped, expired, errors } = operation;
    if (!allowEmpty && applied + skipped + expired + errors.length === 0) throw emptySource();
    return { ...operation.result(), skipped, ...mirror && { deleted: 0 } };
  });
}

/** Only a transform needs the entries decoded. */
async function* pagesToCopy(
  source: Reader,
  operation: KvOperation,
  selection: Selection,
  { transform }: TransformOptions,
): AsyncGenerator<StoredEntry[], void> {
  if (!transform) {
    for await (const { page } of scanPortable(source, operation, selection)) yield page;
    return;
  }
  const pages = scanPages(source, operation, selection, operation.fail.bind(operation));
  for await (const page of transformed(pages, operation, transform)) yield page.map(toLazyEntry);
}
