import { MAX_DEPTH, tooDeep } from "./limits.ts";
import type { Line } from "./line_splitter.ts";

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
