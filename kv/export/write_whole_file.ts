import { databaseFormat, FORMAT_SAMPLE_BYTES } from "../../core/export/file_format.ts";
import { writeAll } from "../../core/temp_file.ts";

/**
 * Writes beside `path` and renames, so that the file appears only when complete, and private. A
 * name that ends in .gz is gzipped, by default. Whatever fails, an older file stays and the temporary
 * one is removed. It never replaces a database file.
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
  await refuseDatabase(path, target);
  const temporary = await Deno.makeTempFile({
    dir: dirname(target),
    prefix: `.${basename(target).replace(/[^\w.-]/g, "_")}.`,
    suffix: ".partial",
  });
  try {
    const zipper = gzip && new CompressionStream("gzip") as TransformStream;
    await writeStream(temporary, zipper ? content.pipeThrough(zipper) : content);
    // An export can take long enough for an app to make its database here.
    await refuseDatabase(path, target);
    await Deno.rename(temporary, target);
  } catch (error) {
    await Deno.remove(temporary);
    throw error;
  }
}

/** SQLite keeps a part of a database in files whose names add to the database's own. */
async function refuseDatabase(path: string, target: string): Promise<void> {
  const main = target.replace(/-(wal|shm|journal)$/, "");
  if (await statOf(target) && await statOf(`${main}-shm`)) {
    throw new Error(`${path} belongs to an open database`);
  }
  for (const file of new Set([target, main])) {
    const format = databaseFormat(await firstBytes(file));
    if (!format) continue;
    throw new Error(
      `${path} ${file === target ? "is" : "belongs to"} ${format}: choose another name`,
    );
  }
}

/** The start of a regular file, by which its format is known. Empty if there is none. */
async function firstBytes(path: string): Promise<Uint8Array> {
  const bytes = new Uint8Array(FORMAT_SAMPLE_BYTES);
  if (!(await statOf(path))?.isFile) return bytes.subarray(0, 0);
  using file = await Deno.open(path);
  return bytes.subarray(0, await file.read(bytes) ?? 0);
}

/** Nothing if there is no such file. */
async function statOf(path: string): Promise<Deno.FileInfo | undefined> {
  try {
    return await Deno.stat(path);
  } catch (error) {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  }
}

async function writeStream(path: string, content: ReadableStream<Uint8Array>): Promise<void> {
  using file = await Deno.open(path, { write: true });
  for await (const chunk of content) await writeAll(file, chunk);
  await file.sync();
}
