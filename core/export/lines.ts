// The limits of an export's lines, and the way from its bytes to the JSON on each.

export const MAX_LINE_BYTES = 16 * 1024 * 1024;
/** How deep arrays, objects, Maps, Sets and error causes may nest in a line. */
export const MAX_DEPTH = 500;

export function tooDeep(): RangeError {
  return new RangeError(`nested deeper than ${MAX_DEPTH} levels`);
}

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

/** A Map costs three brackets a level, and the entry and its innermost value a few more. */
const MAX_BRACKETS = 3 * MAX_DEPTH + 4;
/** Below this length, parsing a hostile line costs less than checking every line. */
const LONG_LINE = 100_000;

/** What people write that JSON does not allow, found in a line whose strings have been emptied. */
const SLIPS: [RegExp, string][] = [
  [/^(#|```)|\/[/*]/, "it has a comment or a code fence"],
  [/\b(NaN|Infinity)\b/, "it has NaN or Infinity"],
  [/,\s*[\]}]|\},$/, "it has a trailing comma"],
  [/\}\r\{/, "lines must end in LF or CRLF, not in CR alone"],
];

/** The line is not of the kind that is being read. If none is, the input has another format. */
export class NotAnEntry extends Error {}

/** The JSON on a line, or nothing for a blank line. */
export function parseLine(text: Line): unknown {
  if (text === undefined) throw new NotAnEntry("not UTF-8 text");
  // This also drops a byte-order mark, which joined files have in the middle.
  const line = text.trim();
  if (line === "") return undefined;
  if (line.length > LONG_LINE) checkBrackets(line);
  try {
    return JSON.parse(line);
  } catch (error) {
    // The parser's own message quotes the line, which may hold secrets.
    const position = / at position \d+/.exec((error as Error).message)?.[0] ?? "";
    const code = line.slice(0, LONG_LINE).replace(/"[^"\\]*(\\.[^"\\]*)*"?/g, '""');
    const slip = SLIPS.find(([pattern]) => pattern.test(code))?.[1];
    throw new NotAnEntry(`not valid JSON${position}${slip ? `: ${slip}` : ", or cut short"}`);
  }
}

function checkBrackets(line: string): void {
  let depth = 0;
  let inString = false;
  for (let index = 0; index < line.length; index++) {
    const character = line[index];
    if (character === '"') inString = !inString;
    else if (inString) index += Number(character === "\\");
    else if (character === "]" || character === "}") depth--;
    else if ((character === "[" || character === "{") && ++depth > MAX_BRACKETS) throw tooDeep();
  }
}
