/**
 * Writes beside `path` and renames, so that the file appears only when complete, and private. A
 * name that ends in .gz is gzipped, by default. Whatever fails, an older file stays and no draft does.
 */
export async function writeWholeFile(
  path: string,
  content: ReadableStream<Uint8Array>,
  { gzip = /\.gz$/i.test(path) } = {},
): Promise<void> {
  const { basename, dirname } = globalThis.process.getBuiltinModule("node:path");
  const old = await statOf(path);
  if (old && !old.isFile) throw new Error(`${path} is not a regular file`);
  const target = old ? await Deno.realPath(path) : path;
  if (!await statOf(dirname(target))) throw new Error(`The folder of ${path} does not exist`);
  if (old && await statOf(`${target.replace(/-(wal|shm)$/, "")}-shm`)) {
    throw new Error(`${path} belongs to an open database`);
  }
  const draft = await Deno.makeTempFile({
    dir: dirname(target),
    prefix: `.${basename(target).replace(/[^\w.-]/g, "_")}.`,
    suffix: ".partial",
  });
  try {
    const zipper = gzip && new CompressionStream("gzip") as TransformStream;
    await writeAll(draft, zipper ? content.pipeThrough(zipper) : content);
    await Deno.rename(draft, target);
  } catch (error) {
    await Deno.remove(draft);
    throw error;
  }
}

/** Nothing if there is no such file. */
async function statOf(path: string): Promise<Deno.FileInfo | undefined> {
  try {
    return await Deno.stat(path);
  } catch (error) {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  }
}

async function writeAll(path: string, content: ReadableStream<Uint8Array>): Promise<void> {
  using file = await Deno.open(path, { write: true });
  // `file.writable` holds back its last bytes until it closes, and hides an error in writing them.
  for await (const chunk of content) {
    for (let written = 0; written < chunk.length;) {
      written += await file.write(chunk.subarray(written));
    }
  }
  await file.sync();
}
