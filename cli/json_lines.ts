// The only module that loads the streaming JSON parser.
import { getManyValues, isMany, none } from "stream-chain/core";
import { jsonParser, type Token } from "stream-json/core/parser.js";
import type { FieldPath } from "../kv/search/field_path.ts";

/** The library refuses a longer line, and holding more would only take memory. */
const LONGEST_RECORD = 16 * 1024 * 1024;

/**
 * Rewrites JSON of any layout with one record on each line. The records are the elements of its
 * array or of the one at `arrayAt`, or the objects that follow each other. Numbers keep their
 * spelling, so none is rounded.
 */
export async function* toJsonLines(
  input: AsyncIterable<Uint8Array>,
  arrayAt?: FieldPath,
): AsyncGenerator<string> {
  const tokenize = jsonParser({
    streamValues: false,
    jsonStreaming: true,
    maxPackedLength: LONGEST_RECORD,
  });
  const decoder = new TextDecoder("utf-8", { fatal: true });
  const writer = new LineWriter();
  const picker = arrayAt && new ArrayPicker(arrayAt);
  let line = 1;

  function feed(text: string | typeof none): void {
    const tokens = tokenize(text as string);
    if (isMany(tokens)) {
      for (const token of getManyValues(tokens) as Token[]) {
        if (picker?.takes(token) ?? true) writer.write(token);
      }
    }
  }

  function convert(bytes?: Uint8Array): string {
    try {
      const text = decoder.decode(bytes, { stream: bytes !== undefined });
      // The parser's errors give no place, so it is fed pieces that end with a line or an object.
      for (const piece of text.match(/[^\n}]*[\n}]|[^\n}]+/g) ?? []) {
        feed(piece);
        if (piece.endsWith("\n")) line++;
      }
      if (!bytes) feed(none);
      return writer.take();
    } catch (cause) {
      if (cause instanceof NoArray) throw cause;
      const place = `record ${writer.count + 1}, near line ${line}`;
      throw new SyntaxError(
        cause instanceof RangeError
          ? `The JSON is too large or too deeply nested at ${place}. A record has at most 16 MB; --path loads one array of a larger document`
          : cause instanceof TypeError
          ? `The JSON is not UTF-8 text, at or after ${place}`
          : `The JSON is not valid${bytes ? "" : ", or cut short,"} at ${place}. JSON allows no ` +
            "comment, trailing comma, single quote or NaN",
      );
    }
  }

  for await (const bytes of input) yield convert(bytes);
  yield convert();
  picker?.finish();
}

/** Writes tokens back as compact JSON, and leaves out the array around the records. */
class LineWriter {
  /** The records that are complete. */
  count = 0;
  #lines = "";
  #record = "";
  #depth = 0;
  #isInArray = false;
  #separator = "";

  write(token: Token): void {
    switch (token.name) {
      case "startArray":
        if (this.#depth > 0 || this.#isInArray) return this.#open("[");
        this.#isInArray = true;
        return;
      case "endArray":
        if (this.#depth > 0) return this.#close("]");
        this.#isInArray = false;
        return;
      case "startObject":
        return this.#open("{");
      case "endObject":
        return this.#close("}");
      case "keyValue":
        this.#record += `${this.#separator}${JSON.stringify(token.value)}:`;
        this.#separator = "";
        return;
      case "stringValue":
        return this.#endValue(this.#separator + JSON.stringify(token.value));
      default:
        return this.#endValue(this.#separator + (token as { value: unknown }).value);
    }
  }

  /** The lines that have been completed since the last call. */
  take(): string {
    if (this.#record.length > LONGEST_RECORD) throw new RangeError();
    const lines = this.#lines;
    this.#lines = "";
    return lines;
  }

  #open(bracket: string): void {
    this.#record += this.#separator + bracket;
    this.#separator = "";
    this.#depth++;
  }

  #close(bracket: string): void {
    this.#depth--;
    this.#endValue(bracket);
  }

  #endValue(text: string): void {
    this.#record += text;
    this.#separator = ",";
    if (this.#depth > 0) return;
    this.#lines += `${this.#record}\n`;
    this.#record = this.#separator = "";
    this.count++;
  }
}

/** The document has no array at the path. */
class NoArray extends Error {}

/** Picks the tokens of the array at one place out of a document, or out of each of several. */
class ArrayPicker {
  readonly #path: FieldPath;
  /** The name or index at which each open object and array stands. */
  readonly #place: (string | number)[] = [];
  /** How many objects and arrays are open within the wanted array, itself included. */
  #depthInside = 0;
  #documents = 0;
  #arrays = 0;

  constructor(path: FieldPath) {
    this.#path = path;
  }

  /** Whether `token`, the next of the input, belongs to the array. */
  takes(token: Token): boolean {
    const [opens, closes] = [token.name.startsWith("start"), token.name.startsWith("end")];
    if (this.#depthInside > 0) {
      this.#depthInside += Number(opens) - Number(closes);
      return true;
    }
    const place = this.#place;
    if (closes) place.pop();
    else if (token.name === "keyValue") place[place.length - 1] = String(token.value);
    else {
      if (place.length === 0) this.#startDocument();
      else if (typeof place.at(-1) === "number") (place[place.length - 1] as number)++;
      if (this.#isAtPath()) return this.#enter(token);
      if (opens) place.push(token.name === "startArray" ? -1 : "");
    }
    return false;
  }

  /** Throws if a document has lacked the array. A mirror would take its records for deleted. */
  finish(): void {
    if (this.#arrays >= this.#documents) return;
    throw new NoArray(`The JSON has nothing at ${this.#path.text}`);
  }

  #startDocument(): void {
    this.finish();
    this.#documents++;
  }

  #isAtPath(): boolean {
    const [place, { names, text }] = [this.#place, this.#path];
    // A field's own name may hold a dot.
    if (place.length === 1 && place[0] === text) return true;
    return place.length === names.length && names.every((name, at) => name === String(place[at]));
  }

  #enter(token: Token): true {
    if (token.name !== "startArray") {
      throw new NoArray(`What the JSON has at ${this.#path.text} is not an array`);
    }
    this.#arrays++;
    this.#depthInside = 1;
    return true;
  }
}
