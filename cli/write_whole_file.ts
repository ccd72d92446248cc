import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";

/** Writes beside `path` and renames, so that the file appears only when complete, and private. */
export async function writeWholeFile(
  path: string,
  content: ReadableStream<Uint8Array>,
): Promise<void> {
  const exists = existsSync(path);
  const target = exists ? await Deno.realPath(path) : path;
  if (exists && !(await Deno.stat(target)).isFile) throw new Error(`${path} is not a regular file`);
  if (!existsSync(dirname(target))) throw new Error(`The folder of ${path} does not exist`);
  const draft = await Deno.makeTempFile({
    dir: dirname(target),
    prefix: `.${basename(target).replace(/[^\w.-]/g, "_")}.`,
    suffix: ".partial",
  });
  try {
    using file = await Deno.open(draft, { write: true });
    // `file.writable` holds back its last bytes until it closes, and hides an error in writing them.
    for await (const chunk of content) {
      for (let written = 0; written < chunk.length;) {
        written += await file.write(chunk.subarray(written));
      }
    }
    await file.sync();
  } catch (error) {
    await Deno.remove(draft);
    throw error;
  }
  await Deno.rename(draft, target);
}
