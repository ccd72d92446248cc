import { Buffer } from "node:buffer";
import { ReplyError } from "../errors.ts";

const [SIMPLE, ERROR, INTEGER, BULK, ARRAY, CR, ZERO, O, K] = Buffer.from("+-:$*\r0OK");
const MINUS = ERROR;
const SAFE_DIGITS = 15;

/** Takes what a {@linkcode ReplyParser} reads. */
export interface ReplyListener {
  /** Whether the strings of the reply that starts now are wanted as text, and not as Buffers. */
  wantsText(): boolean;
  onReply(reply: unknown): void;
  onErrorReply(error: Error): void;
  /** The bytes are not the protocol. */
  onGarbage(error: Error): void;
}

/** An array whose elements are still arriving. */
interface OpenArray {
  items: unknown[];
  length: number;
  parent?: OpenArray;
}

/**
 * Reads RESP2. iovalkey's own parser rounds large integers, makes a Buffer of every string, and
 * starts an interval that outlives the client when a string arrives in pieces.
 */
export class ReplyParser {
  readonly #listener: ReplyListener;
  readonly #stringNumbers: boolean;
  /** The start of a line or string, and how many more bytes it needs at least. */
  #held: Buffer[] = [];
  #missing = 0;
  #open?: OpenArray;
  #asText = false;

  /** An integer beyond 2^53 is a bigint, unless `stringNumbers` makes text of all integers. */
  constructor(listener: ReplyListener, stringNumbers = false) {
    this.#listener = listener;
    this.#stringNumbers = stringNumbers;
  }

  feed(chunk: Buffer): void {
    if (this.#held.length === 0) return this.#parse(chunk);
    this.#held.push(chunk);
    this.#missing -= chunk.length;
    if (this.#missing <= 0) this.#parse(Buffer.concat(this.#held.splice(0)));
  }

  #parse(bytes: Buffer): void {
    const listener = this.#listener;
    const { length } = bytes;
    let start = 0;
    this.#missing = 0;
    try {
      while (start < length) {
        const type = bytes[start];
        if (
          type !== BULK && type !== SIMPLE && type !== INTEGER && type !== ARRAY && type !== ERROR
        ) {
          start = length;
          const got = JSON.stringify(String.fromCharCode(type));
          return listener.onGarbage(new Error(`Protocol error, got ${got} as reply type byte`));
        }
        const from = start + 1;
        let to = from;
        while (to < length && bytes[to] !== CR) to++;
        let end = to + 2;
        if (end > length) return;
        if (!this.#open) this.#asText = listener.wantsText();

        let value: unknown = null;
        if (type === SIMPLE) value = this.#status(bytes, from, to);
        else if (type === INTEGER) value = this.#integer(bytes, from, to);
        else if (type === ERROR) value = new ReplyError(bytes.toString("utf8", from, to));
        else if (bytes[from] !== MINUS) {
          const size = digitsOf(bytes, from, to);
          if (type === BULK) {
            end += size + 2;
            if (end > length) return void (this.#missing = end - length);
            value = this.#string(bytes, to + 2, end - 2);
          } else if (size === 0) value = [];
          else {
            this.#open = { items: [], length: size, parent: this.#open };
            start = end;
            continue;
          }
        }
        start = end;

        let open = this.#open;
        if (!open && type === ERROR) listener.onErrorReply(value as Error);
        else {
          for (; open && open.items.push(value) === open.length; open = open.parent) {
            value = open.items;
          }
          this.#open = open;
          if (!open) listener.onReply(value);
        }
      }
    } finally {
      // Also after a listener has thrown, so that later replies still meet their commands.
      if (start < length) this.#held.push(bytes.subarray(start));
    }
  }

  #string(bytes: Buffer, from: number, to: number): string | Buffer {
    // Text that is too long for a string must fail its command, and not the connection.
    const asText = this.#asText && to - from < 2 ** 28;
    return asText ? bytes.toString("utf8", from, to) : bytes.subarray(from, to);
  }

  #status(bytes: Buffer, from: number, to: number): string | Buffer {
    const isOk = to - from === 2 && bytes[from] === O && bytes[from + 1] === K;
    return isOk && this.#asText ? "OK" : this.#string(bytes, from, to);
  }

  #integer(bytes: Buffer, from: number, to: number): number | bigint | string {
    if (to - from <= SAFE_DIGITS && !this.#stringNumbers) {
      return bytes[from] === MINUS ? -digitsOf(bytes, from + 1, to) : digitsOf(bytes, from, to);
    }
    const text = bytes.toString("latin1", from, to);
    if (this.#stringNumbers) return text;
    return Number.isSafeInteger(Number(text)) || !/^-?\d+$/.test(text)
      ? Number(text)
      : BigInt(text);
  }
}

function digitsOf(bytes: Buffer, from: number, to: number): number {
  let value = 0;
  for (let at = from; at < to; at++) value = value * 10 + (bytes[at] - ZERO);
  // Bytes that are no digits must not send the parser backwards.
  return Math.abs(value);
}
