import { backends } from "../../database/handles.ts";
import { type Settings, settingsOf } from "../../database/settings.ts";
import { LocalQueue } from "../memory/local_queue.ts";
import { ExpiryLog, LoggedBackend } from "./expiry_log.ts";
import { FileAccess } from "./file_access.ts";
import { FileBackend } from "./file_backend.ts";
import { FileQueue } from "./file_queue.ts";
import { FileWatches } from "./file_watches.ts";
import { interceptWrites } from "./local_operation.ts";
import { locateFile } from "./locate_file.ts";

/**
 * Opens Deno's own store: the file at `path`, ":memory:", or the default one. The handle waits for
 * a locked file, and shows expiry where that can be known. `onClose` runs once, after closing.
 */
export async function openFile(
  path?: string,
  { settings = settingsOf(), onClose }: { settings?: Settings; onClose?: () => void } = {},
): Promise<Deno.Kv> {
  const kv = await Deno.openKv(path);
  // They close before Deno's own connection, since only that can fold the log into the file.
  const parts = new DisposableStack();
  const closeHandle = kv[Symbol.dispose].bind(kv);
  kv.close = kv[Symbol.dispose] = () => {
    parts.dispose();
    closeHandle();
    onClose?.();
    onClose = undefined;
  };
  try {
    const location = await locateFile(path);
    if (location === undefined) interceptWrites(kv, {});
    else if (location === ":memory:") {
      const expiries = new ExpiryLog();
      interceptWrites(kv, { expiries, queue: parts.use(new LocalQueue(kv, settings)) });
      backends.set(kv, new LoggedBackend(kv, expiries));
    } else {
      const file = parts.use(new FileAccess(Deno.realPathSync(location)));
      backends.set(kv, new FileBackend(file, kv));
      const queue = new FileQueue(file, kv, settings, new FileWatches(file, kv).poll);
      interceptWrites(kv, { onCommit: (hasEnqueued) => queue.noteCommit(hasEnqueued) });
    }
    return kv;
  } catch (error) {
    kv.close();
    throw error;
  }
}
