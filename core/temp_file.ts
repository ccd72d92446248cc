/** Holds bytes that would take too much memory. The file is made when the first are put there. */
export class TempFile implements AsyncDisposable {
  #file?: Deno.FsFile;
  #path?: string;

  /** Gives a function that reads `bytes` back. No two calls of either kind may overlap. */
  async put(bytes: Uint8Array): Promise<() => Promise<Uint8Array>> {
    const file = this.#file ?? await this.#open();
    const [start, { length }] = [await file.seek(0, Deno.SeekMode.End), bytes];
    await writeAll(file, bytes);
    return readerOf(file, start, length);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#file?.close();
    if (this.#path) await Deno.remove(this.#path);
  }

  async #open(): Promise<Deno.FsFile> {
    const path = await Deno.makeTempFile({ prefix: "kvkit-" });
    this.#file = await Deno.open(path, { read: true, write: true });
    // Where an open file can lose its name, not even a killed process leaves the data behind.
    if (Deno.build.os === "windows") this.#path = path;
    else await Deno.remove(path);
    return this.#file;
  }
}

function readerOf(file: Deno.FsFile, start: number, length: number): () => Promise<Uint8Array> {
  return async () => {
    const bytes = new Uint8Array(length);
    await file.seek(start, Deno.SeekMode.Start);
    for (let at = 0; at < length;) {
      const count = await file.read(bytes.subarray(at));
      if (count === null) throw new Error("The temporary file was cut short");
      at += count;
    }
    return bytes;
  };
}

/** `file.writable` would hold back its last bytes until it closes, and hide an error in writing them. */
export async function writeAll(file: Deno.FsFile, bytes: Uint8Array): Promise<void> {
  for (let at = 0; at < bytes.length;) at += await file.write(bytes.subarray(at));
}
