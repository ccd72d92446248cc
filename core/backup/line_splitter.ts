import { MAX_LINE_BYTES } from "./limits.ts";

const NEWLINE = 10;

/** Cuts chunks of bytes into lines, and refuses one that is too long before holding all of it. */
export class LineSplitter {
  /** The number of the line last given. */
  number = 0;
  #unfinished: Uint8Array[] = [];
  #length = 0;

  *lines(chunk: Uint8Array): Generator<Uint8Array> {
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      yield this.finish(chunk.subarray(start, end));
    }
    if (start === chunk.length) return;
    this.#grow(chunk.length - start);
    this.#unfinished.push(new Uint8Array(chunk.subarray(start)));
  }

  /** The line that ends with `tail`. Call it once more at the end of the input. */
  finish(tail: Uint8Array = new Uint8Array()): Uint8Array {
    this.#grow(tail.length);
    const line = this.#unfinished.length === 0 ? tail : new Uint8Array(this.#length);
    if (line !== tail) {
      let offset = 0;
      for (const piece of [...this.#unfinished.splice(0), tail]) {
        line.set(piece, offset);
        offset += piece.length;
      }
    }
    this.#length = 0;
    this.number++;
    return line;
  }

  #grow(bytes: number): void {
    this.#length += bytes;
    if (this.#length > MAX_LINE_BYTES) {
      throw new RangeError(`Line ${this.number + 1}: longer than ${MAX_LINE_BYTES >> 20} MB`);
    }
  }
}
