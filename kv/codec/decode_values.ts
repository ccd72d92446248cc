import { Encoding, type StoredValue } from "./stored.ts";
import { decodeValue, deserialize } from "./value.ts";

/** Stands for a value that only the store itself can decode, such as a CryptoKey. */
export const UNDECODED = Symbol("undecoded");

const LARGEST_JOINED_BYTES = 1024;
const HEADER_BYTES = 2;
// Tags of V8's format.
const VERSION = 0xff;
const BEGIN_ARRAY = 0x41;
const END_ARRAY = 0x24;
const REFERENCE = 0x5e;

/**
 * Like `decodeValue` for each. Setting up V8's reader costs more than reading a small value, so
 * those are read together, as the members of one array.
 */
export function decodeValues(stored: StoredValue[]): unknown[] {
  const joins = stored.map(canJoin);
  const joined = readJoined(stored.filter((_, index) => joins[index]));
  let next = 0;
  return stored.map((value, index) => joined && joins[index] ? joined[next++] : readAlone(value));
}

/** A reference counts objects from the start, so in an array it would mean another one. */
function canJoin({ encoding, data }: StoredValue): boolean {
  return encoding === Encoding.v8 && data.length <= LARGEST_JOINED_BYTES &&
    data[0] === VERSION && (data[1] === 15 || data[1] === 16) && !data.includes(REFERENCE);
}

function readJoined(values: StoredValue[]): unknown[] | undefined {
  const count = [values.length & 127 | 128, values.length >> 7];
  const [head, tail] = [[VERSION, 15, BEGIN_ARRAY, ...count], [END_ARRAY, 0, ...count]];
  let end = head.length + values.reduce((sum, { data }) => sum + data.length - HEADER_BYTES, 0);
  const bytes = new Uint8Array(end + tail.length);
  bytes.set(tail, end);
  // From the back, so that each header is overwritten by what comes before it.
  for (let index = values.length - 1; index >= 0; index--) {
    const { data } = values[index];
    bytes.set(data, end - data.length);
    end -= data.length - HEADER_BYTES;
  }
  bytes.set(head);
  try {
    return deserialize(bytes) as unknown[];
  } catch {
    return undefined;
  }
}

function readAlone(value: StoredValue): unknown {
  try {
    return decodeValue(value);
  } catch {
    return UNDECODED;
  }
}
