import type { FieldPath } from "../kv/search/field_path.ts";

/** As the streaming parser gives it. */
interface Token {
  name: string;
  value?: unknown;
}

/** The document has no array at the path. */
export class NoArray extends Error {}

/** Picks the tokens of the array at one place out of a document, or out of each of several. */
export class ArrayPicker {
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
