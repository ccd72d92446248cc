import { backends } from "../../database/handles.ts";
import { type Settings, settingsOf } from "../../database/settings.ts";
import { ExpiryLog, LoggedBackend } from "./expiry_log.ts";
import { FileBackend } from "./file_backend.ts";
import { FileQueue } from "./file_queue.ts";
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
  let backend: FileBackend | undefined;
  let queue: FileQueue | undefined;
  const closeHandle = kv[Symbol.dispose].bind(kv);
  kv.close = kv[Symbol.dispose] = () => {
    // The last connection to close folds the log into the file, which only Deno's can.
    queue?.[Symbol.dispose]();
    backend?.[Symbol.dispose]();
    closeHandle();
    onClose?.();
    onClose = undefined;
  };
  try {
    const location = await locateFile(path);
    const expiries = location === ":memory:" ? new ExpiryLog() : undefined;
    interceptWrites(kv, expiries, (hasEnqueued) => queue?.noteCommit(hasEnqueued));
    if (expiries) backends.set(kv, new LoggedBackend(kv, expiries));
    if (expiries || location === undefined) return kv;
    const realPath = Deno.realPathSync(location);
    queue = new FileQueue(realPath, kv, settings);
    backends.set(kv, backend = new FileBackend(realPath, kv));
    return kv;
  } catch (error) {
    kv.close();
    throw error;
  }
}
