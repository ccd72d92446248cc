import { Buffer } from "node:buffer";

const JOINED_SIZE = 64 * 1024;

/** Collects the bytes of consecutive commands into socket writes of bounded size. */
export class WriteJoiner {
  readonly #output: (data: string | Buffer) => void;
  /** What precedes `#text`; empty unless a command has a binary argument. */
  #parts: Buffer[] = [];
  #text = "";
  #size = 0;

  constructor(output: (data: string | Buffer) => void) {
    this.#output = output;
  }

  write(data: string | Buffer): void {
    // A large command goes out alone, which spares copying it.
    if (data.length >= JOINED_SIZE) {
      this.flush();
      this.#output(data);
      return;
    }
    if (typeof data === "string") this.#text += data;
    else this.#takeParts().push(data);
    this.#size += data.length;
    if (this.#size >= JOINED_SIZE) this.flush();
  }

  flush(): void {
    if (this.#size === 0) return;
    let joined: string | Buffer = this.#text;
    if (this.#parts.length) joined = Buffer.concat(this.#takeParts().splice(0));
    this.#text = "";
    this.#size = 0;
    this.#output(joined);
  }

  #takeParts(): Buffer[] {
    if (this.#text) this.#parts.push(Buffer.from(this.#text));
    this.#text = "";
    return this.#parts;
  }
}
