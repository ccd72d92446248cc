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
