import { INSIGHT } from "../store/insight.ts";
import { fileInsight } from "./file_insight.ts";

/** Opens Deno's own store in the file at `path`, with an `Insight`. `onClose` runs once, after. */
export async function openFile(path: string, onClose?: () => void): Promise<Deno.Kv> {
  const kv = await Deno.openKv(path);
  let insight: Disposable | undefined;
  try {
    insight = fileInsight(Deno.realPathSync(path));
  } catch (error) {
    // With DENO_KV_DB_MODE=memory there is no file.
    if (!(error instanceof Deno.errors.NotFound)) {
      kv.close();
      throw error;
    }
  }
  const closeHandle = kv[Symbol.dispose].bind(kv);
  kv.close = kv[Symbol.dispose] = () => {
    // The last connection to close folds the log into the file, which only Deno's can.
    insight?.[Symbol.dispose]();
    closeHandle();
    onClose?.();
    onClose = undefined;
  };
  return Object.defineProperty(kv, INSIGHT, { value: insight });
}
