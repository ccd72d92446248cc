import { Buffer } from "node:buffer";
import type { Socket } from "node:net";
import type { PipelineStream } from "./internals.ts";

const JOINED_SIZE = 64 * 1024;

/** Collects the bytes of consecutive commands into socket writes of bounded size. */
export class WriteJoiner implements PipelineStream {
  readonly isPipeline = true;
  readonly destination: { redis: { stream: Socket } };
  /** What precedes `#text`; empty unless a command has a binary argument. */
  #parts: Buffer[] = [];
  #text = "";
  #size = 0;

  constructor(client: { stream: Socket }) {
    this.destination = { redis: client };
  }

  write(data: string | Buffer): void {
    // A large command goes out alone, which spares copying it.
    if (data.length >= JOINED_SIZE) {
      this.flush();
      this.destination.redis.stream.write(data);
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
    this.destination.redis.stream.write(joined);
  }

  #takeParts(): Buffer[] {
    if (this.#text) this.#parts.push(Buffer.from(this.#text));
    this.#text = "";
    return this.#parts;
  }
}
