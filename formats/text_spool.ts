const MEMORY_LENGTH = 8 << 20;

/** Holds texts for a second pass: the first in memory, and the rest in a temporary file. */
export class TextSpool implements AsyncDisposable {
  /** Each text, or the number of its bytes in the file. */
  readonly #held: (string | number)[] = [];
  #length = 0;
  #file?: Deno.FsFile;
  #path?: string;

  async add(text: string): Promise<void> {
    if ((this.#length += text.length) <= MEMORY_LENGTH) return void this.#held.push(text);
    const bytes = new TextEncoder().encode(text);
    const file = this.#file ?? await this.#open();
    for (let at = 0; at < bytes.length;) at += await file.write(bytes.subarray(at));
    this.#held.push(bytes.length);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<string, void> {
    await this.#file?.seek(0, Deno.SeekMode.Start);
    for (const held of this.#held) yield typeof held === "string" ? held : await this.#read(held);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#file?.close();
    if (this.#path) await Deno.remove(this.#path);
  }

  async #read(length: number): Promise<string> {
    const bytes = new Uint8Array(length);
    for (let at = 0; at < length;) {
      const count = await this.#file!.read(bytes.subarray(at));
      if (count === null) throw new Error("The temporary file was cut short");
      at += count;
    }
    return new TextDecoder().decode(bytes);
  }

  async #open(): Promise<Deno.FsFile> {
    const path = await Deno.makeTempFile({ prefix: "kvkit-csv-" });
    this.#file = await Deno.open(path, { read: true, write: true });
    // Where an open file can lose its name, not even a killed process leaves the data behind.
    if (Deno.build.os === "windows") this.#path = path;
    else await Deno.remove(path);
    return this.#file;
  }
}
