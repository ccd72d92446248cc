import { MAX_LINE_BYTES } from "./limits.ts";

const NEWLINE = 10;

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** A line that is not UTF-8 is undefined. */
export type Line = string | undefined;

/** Cuts chunks of bytes into lines, and refuses one that is too long before holding all of it. */
export class LineSplitter {
  /** The number of the line last given. */
  number = 0;
  #unfinished: Uint8Array[] = [];
  #length = 0;

  /** The lines that end in `chunk`, which is itself no longer than a line may be. */
  *lines(chunk: Uint8Array): Generator<Line> {
    const [first, start] = [chunk.indexOf(NEWLINE), chunk.lastIndexOf(NEWLINE) + 1];
    if (first >= 0) yield this.finish(chunk.subarray(0, first));
    if (start > first + 1) {
      for (const line of decodeLines(chunk.subarray(first + 1, start - 1))) {
        this.number++;
        yield line;
      }
    }
    if (start === chunk.length) return;
    this.#grow(chunk.length - start);
    this.#unfinished.push(new Uint8Array(chunk.subarray(start)));
  }

  /** The line that ends with `tail`. Call it once more at the end of the input. */
  finish(tail: Uint8Array = new Uint8Array()): Line {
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
    return decodeLines(line)[0];
  }

  #grow(bytes: number): void {
    this.#length += bytes;
    if (this.#length > MAX_LINE_BYTES) {
      throw new RangeError(`Line ${this.number + 1}: longer than ${MAX_LINE_BYTES >> 20} MB`);
    }
  }
}

/** Decodes many lines in one call, since a call costs as much as parsing a line. */
function decodeLines(bytes: Uint8Array): Line[] {
  try {
    return utf8.decode(bytes).split("\n");
  } catch {
    const middle = bytes.indexOf(NEWLINE, bytes.length >> 1);
    const cut = middle >= 0 ? middle : bytes.lastIndexOf(NEWLINE);
    if (cut < 0) return [undefined];
    return decodeLines(bytes.subarray(0, cut)).concat(decodeLines(bytes.subarray(cut + 1)));
  }
}
