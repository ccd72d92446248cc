import type { RawArgument, RawReply } from "./store.ts";

/** Up to this length V8 joins strings by copying. */
const SHORT_TEXT = 12;

const encoder = new TextEncoder();
const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
const strictUtf8 = new TextDecoder("utf-8", { ignoreBOM: true, fatal: true });

export function text(reply: RawReply): string {
  return reply instanceof Uint8Array ? utf8.decode(reply) : String(reply);
}

/** Bytes that are valid UTF-8 as the same text, which every client sends faster, and JSON can carry. */
export function textIfExact(argument: RawArgument): RawArgument {
  if (typeof argument === "string") return argument;
  try {
    return shortAscii(argument) ?? strictUtf8.decode(argument);
  } catch {
    return argument;
  }
}

/** A call of the decoder costs more than all else that an export does with a short field. */
function shortAscii(bytes: Uint8Array): string | undefined {
  if (bytes.length > SHORT_TEXT) return undefined;
  let ascii = "";
  for (let index = 0; index < bytes.length; index++) {
    if (bytes[index] > 127) return undefined;
    ascii += String.fromCharCode(bytes[index]);
  }
  return ascii;
}

export function toBytes(argument: RawArgument): Uint8Array {
  return typeof argument === "string" ? encoder.encode(argument) : argument;
}

/** The first bytes up to `limit`, or a few less where that would cut a UTF-8 character in two. */
export function cutBetweenCharacters(bytes: Uint8Array, limit: number): Uint8Array {
  let end = limit;
  while (end > limit - 3 && bytes[end] >> 6 === 0b10) end--;
  return bytes.subarray(0, end);
}

/** Tells names apart in a Map, where bytes would count by identity. No text starts like this. */
export function identityOf(name: RawArgument): string {
  return typeof name === "string" ? name : `\ud800${name.join()}`;
}

/**
 * Lua that defines `fromBase64`. Upstash's JSON carries only text, so bytes reach a script as padded
 * base64. It suits GopherLua, where `gsub` takes quadratic time and the stack is small.
 */
export const FROM_BASE64: string = `local sextets
local function fromBase64(text)
  if not sextets then
    sextets = { [61] = 0 }
    local alphabet = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'
    for i = 1, 64 do sextets[string.byte(alphabet, i)] = i - 1 end
  end
  local bytes, blocks, runs = {}, {}, {}
  for start = 1, #text, 1024 do
    local last, count = math.min(start + 1023, #text), 0
    for i = start, last, 4 do
      local a, b, c, d = string.byte(text, i, i + 3)
      local low = sextets[c] * 64 + sextets[d]
      local high = (sextets[a] * 64 + sextets[b]) * 16 + (low - low % 256) / 256
      bytes[count + 1] = (high - high % 256) / 256
      bytes[count + 2] = high % 256
      bytes[count + 3] = low % 256
      count = count + (c == 61 and 1 or d == 61 and 2 or 3)
    end
    blocks[#blocks + 1] = string.char(unpack(bytes, 1, count))
    if #blocks == 500 or last == #text then
      runs[#runs + 1] = table.concat(blocks)
      blocks = {}
    end
  end
  return table.concat(runs)
end
`;
