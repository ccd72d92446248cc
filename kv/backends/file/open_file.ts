import { type Settings, settingsOf } from "../../database/settings.ts";
import { withReader } from "../reader_of.ts";
import { ExpiryLog } from "./expiry_log.ts";
import { FileQueue } from "./file_queue.ts";
import { fileReader } from "./file_reader.ts";
import { interceptWrites } from "./local_operation.ts";
import { locateFile } from "./locate_file.ts";

/**
 * Opens Deno's own store: the file at `path`, ":memory:", or the default one. The handle waits for
 * a locked file, and has the best reader that there is for it. `onClose` runs once, after closing.
 */
export async function openFile(
  path?: string,
  { settings = settingsOf(), onClose }: { settings?: Settings; onClose?: () => void } = {},
): Promise<Deno.Kv> {
  const kv = await Deno.openKv(path);
  let reader: ReturnType<typeof fileReader> | undefined;
  let queue: FileQueue | undefined;
  const closeHandle = kv[Symbol.dispose].bind(kv);
  kv.close = kv[Symbol.dispose] = () => {
    // The last connection to close folds the log into the file, which only Deno's can.
    queue?.[Symbol.dispose]();
    reader?.[Symbol.dispose]();
    closeHandle();
    onClose?.();
    onClose = undefined;
  };
  try {
    const location = await locateFile(path);
    const expiries = location === ":memory:" ? new ExpiryLog() : undefined;
    interceptWrites(kv, expiries, (hasEnqueued) => queue?.noteCommit(hasEnqueued));
    if (expiries) return withReader(kv, expiries.reader(kv));
    if (location === undefined) return kv;
    const realPath = Deno.realPathSync(location);
    queue = new FileQueue(realPath, kv, settings);
    return withReader(kv, reader = fileReader(realPath, kv));
  } catch (error) {
    kv.close();
    throw error;
  }
}
