import { Buffer } from "node:buffer";

const [SIMPLE, ERROR, INTEGER, BULK, ARRAY, CR, ZERO] = Buffer.from("+-:$*\r0");
const SAFE_DIGITS = 15;

/**
 * Stands between the socket and iovalkey's parser, to work around two of its habits.
 *
 * - It joins a string that arrives in pieces in a shared pool, and starts an interval that outlives
 *   the client. So it gets whole strings only.
 * - It rounds large integers. So each goes to `onUnsafeInteger` first, at the moment when the
 *   parser has consumed everything before it.
 */
export function replyFramer(
  parse: (bytes: Buffer) => void,
  onUnsafeInteger: (value: bigint) => void,
): (chunk: Buffer) => void {
  let held: Buffer[] = [];
  let missing = 0;

  return (chunk) => {
    let bytes = chunk;
    if (held.length) {
      held.push(chunk);
      missing -= chunk.length;
      if (missing > 0) return;
      bytes = Buffer.concat(held);
      held = [];
    }
    const { length } = bytes;
    let parsed = 0;
    let start = 0;
    while (start < length) {
      const type = bytes[start];
      if (
        type !== BULK && type !== SIMPLE && type !== INTEGER && type !== ARRAY && type !== ERROR
      ) {
        // Not the protocol, which the parser will say.
        start = length;
        break;
      }
      let lineEnd = start + 1;
      let size = 0;
      for (; lineEnd < length && bytes[lineEnd] !== CR; lineEnd++) {
        size = size * 10 + bytes[lineEnd] - ZERO;
      }
      // The "-" of a null string makes its size negative.
      const end = lineEnd + 2 + (type === BULK && lineEnd < length && size >= 0 ? size + 2 : 0);
      if (end > length) {
        held = [bytes.subarray(start)];
        missing = end - length;
        break;
      }
      if (type === INTEGER && lineEnd - start - 1 > SAFE_DIGITS) {
        const digits = bytes.toString("latin1", start + 1, lineEnd);
        if (/^-?\d+$/.test(digits) && !Number.isSafeInteger(Number(digits))) {
          if (start > parsed) parse(bytes.subarray(parsed, start));
          parsed = start;
          onUnsafeInteger(BigInt(digits));
        }
      }
      start = end;
    }
    if (start > parsed) parse(start - parsed === length ? bytes : bytes.subarray(parsed, start));
  };
}
