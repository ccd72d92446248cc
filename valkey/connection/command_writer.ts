import { Buffer } from "node:buffer";

const [ARRAY, BULK, CR, LF, ZERO] = Buffer.from("*$\r\n0");
const BLOCK_SIZE = 64 * 1024;
/** A marker, ten digits and two line ends. */
const FRAMING = 15;
/** Up to this length, a loop copies text faster than a call into the runtime. */
const SHORT_TEXT = 128;

type Word = string | Uint8Array;

/** Encodes consecutive commands into socket writes of bounded size. A command is never split. */
export class CommandWriter {
  readonly #output: (data: string | Buffer) => void;
  /** What was output is never overwritten, since the socket may still hold it. */
  #block: Buffer = Buffer.alloc(0);
  #start = 0;
  #end = 0;

  constructor(output: (data: string | Buffer) => void) {
    this.#output = output;
  }

  write(name: string, args: Word[]): void {
    let size = 2 * FRAMING + 3 * name.length;
    for (let index = 0; index < args.length; index++) size += FRAMING + mostBytes(args[index]);
    if (this.#end + size <= this.#block.length || this.#makeRoom(size)) {
      this.#end = putCommand(this.#block, this.#end, name, args);
    } else {
      const own = Buffer.allocUnsafe(size);
      this.#output(own.subarray(0, putCommand(own, 0, name, args)));
    }
  }

  /** Takes a command that has encoded itself. */
  writeEncoded(data: string | Buffer): void {
    const size = Buffer.byteLength(data);
    if (this.#end + size > this.#block.length && !this.#makeRoom(size)) return this.#output(data);
    if (typeof data === "string") this.#block.write(data, this.#end);
    else this.#block.set(data, this.#end);
    this.#end += size;
  }

  flush(): void {
    if (this.#end === this.#start) return;
    const bytes = this.#block.subarray(this.#start, this.#end);
    this.#start = this.#end;
    this.#output(bytes);
  }

  /** False if `size` is more than a block holds. What waits has then gone out. */
  #makeRoom(size: number): boolean {
    if (this.#end - this.#start + size > BLOCK_SIZE) this.flush();
    if (size > BLOCK_SIZE) return false;
    // What waits moves along, so that the commands of one tick still share a write.
    const waiting = this.#block.subarray(this.#start, this.#end);
    this.#block = Buffer.allocUnsafe(BLOCK_SIZE);
    this.#block.set(waiting);
    this.#start = 0;
    this.#end = waiting.length;
    return true;
  }
}

function mostBytes(word: Word): number {
  if (typeof word !== "string") return word.length;
  // Counting takes a pass over the text, which pays only where it spares much room.
  return word.length <= BLOCK_SIZE / 8 ? 3 * word.length : Buffer.byteLength(word);
}

// Each of these writes at `at`, and gives the position after what it wrote.

function putCommand(bytes: Buffer, at: number, name: string, args: Word[]): number {
  at = putWord(bytes, putCount(bytes, at, ARRAY, args.length + 1), name);
  for (let index = 0; index < args.length; index++) at = putWord(bytes, at, args[index]);
  return at;
}

function putWord(bytes: Buffer, at: number, word: Word): number {
  const { length } = word;
  let end = putCount(bytes, at, BULK, length);
  if (typeof word !== "string") {
    bytes.set(word, end);
    end += length;
  } else if (length <= SHORT_TEXT && putAscii(bytes, end, word)) end += length;
  else {
    // Only now is the size known. If it has more digits than the length, the text moves up.
    const size = bytes.write(word, end);
    const shift = digitCount(size) - digitCount(length);
    if (shift > 0) bytes.copyWithin(end + shift, end, end + size);
    end = putCount(bytes, at, BULK, size) + size;
  }
  bytes[end] = CR;
  bytes[end + 1] = LF;
  return end + 2;
}

/** False if `text` is not all ASCII, and has to be written again. */
function putAscii(bytes: Buffer, at: number, text: string): boolean {
  let bits = 0;
  for (let index = 0; index < text.length; index++) {
    bits |= bytes[at + index] = text.charCodeAt(index);
  }
  return bits < 0x80;
}

function putCount(bytes: Buffer, at: number, marker: number, count: number): number {
  bytes[at] = marker;
  const end = at + 1 + digitCount(count);
  for (let digit = end - 1; digit > at; digit--, count = count / 10 | 0) {
    bytes[digit] = ZERO + count % 10;
  }
  bytes[end] = CR;
  bytes[end + 1] = LF;
  return end + 2;
}

function digitCount(count: number): number {
  let digits = 1;
  for (let limit = 10; count >= limit; limit *= 10) digits++;
  return digits;
}
