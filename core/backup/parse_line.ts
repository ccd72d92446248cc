import { isPlainObject } from "../arguments.ts";
import { MAX_DEPTH, tooDeep } from "./limits.ts";
import type { Line } from "./line_splitter.ts";

/** A Map costs three brackets a level, and the entry and its innermost value a few more. */
const MAX_BRACKETS = 3 * MAX_DEPTH + 4;
/** Below this length, parsing a hostile line costs less than checking every line. */
const LONG_LINE = 100_000;

/** The JSON object on a line, or nothing for a blank line. */
export function parseLine(text: Line): Record<string, unknown> | undefined {
  if (text === undefined) throw new TypeError("not UTF-8 text");
  // This also drops a byte-order mark, which joined files have in the middle.
  const line = text.trim();
  if (line === "") return undefined;
  if (line.length > LONG_LINE) checkBrackets(line);
  let json: unknown;
  try {
    json = JSON.parse(line);
  } catch (error) {
    // The parser's own message quotes the line, which may hold secrets.
    const position = / at position \d+/.exec((error as Error).message)?.[0] ?? "";
    throw new SyntaxError(`not valid JSON${position}, or cut short`);
  }
  if (!isPlainObject(json)) throw new TypeError('not an object with "key" and "value"');
  return json;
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
