import { Buffer } from "node:buffer";
import { MAX_VALUE_BYTES } from "../limits.ts";
import { compact } from "./compact.ts";
import { KvU64 } from "./built_ins.ts";
import { readV8, UNCOMMON } from "./read_v8.ts";
import { Encoding, type StoredValue } from "./stored.ts";
import { writeV8 } from "./write_v8.ts";

/** The newest of V8's formats that every supported Deno reads. Later ones spell values alike. */
const V8_FORMAT = 15;
const NEWEST_KNOWN_FORMAT = 16;
/** The tag that V8 puts before what only Deno can read, such as a CryptoKey. */
const HOST_OBJECT = 0x5c;

let v8: typeof import("node:v8") | undefined;

/** An import of node:v8 would double the time that every user of /kv waits for it to load. */
function loadV8(): typeof import("node:v8") {
  return v8 ??= globalThis.process.getBuiltinModule("node:v8");
}

/** A value as Deno KV stores it. One that would not come back as it was is a TypeError. */
export function encodeValue(value: unknown): StoredValue {
  if (value instanceof Uint8Array) return { encoding: Encoding.bytes, data: value };
  if (!(value instanceof KvU64)) return { encoding: Encoding.v8, data: serialize(value) };
  const data = new Uint8Array(8);
  new DataView(data.buffer).setBigUint64(0, value.value, true);
  return { encoding: Encoding.u64, data };
}

/** A value on its way from or to Deno's own API. It becomes bytes only if they are asked for. */
export class LazyValue implements StoredValue {
  readonly decoded: unknown;
  #stored?: StoredValue;

  constructor(decoded: unknown) {
    this.decoded = decoded;
  }

  get encoding(): number {
    return (this.#stored ??= encodeValue(this.decoded)).encoding;
  }

  get data(): Uint8Array {
    return (this.#stored ??= encodeValue(this.decoded)).data;
  }
}

/** The value shares no memory with `data`. */
export function decodeValue(stored: StoredValue): unknown {
  if (stored instanceof LazyValue) return stored.decoded;
  const { encoding, data } = stored;
  if (encoding === Encoding.v8) return deserialize(data);
  if (encoding === Encoding.bytes) return new Uint8Array(data);
  return new KvU64(new DataView(data.buffer, data.byteOffset, 8).getBigUint64(0, true));
}

export function serialize(value: unknown): Uint8Array {
  const plain = writeV8(value);
  if (plain) return plain;
  if (typeof value === "object" && value !== null) checkMembers(value);
  const data = serializeByV8(value);
  return data.length > MAX_VALUE_BYTES ? serializeByV8(compact(value)) : data;
}

function serializeByV8(value: unknown): Uint8Array {
  try {
    // `v8.serialize` would spell views as only Node reads them.
    const serializer = new (loadV8().Serializer)();
    serializer.writeHeader();
    serializer.writeValue(value);
    return inCommonFormat(serializer.releaseBuffer());
  } catch (error) {
    throw /could not be cloned/.test((error as Error)?.message)
      ? new TypeError((error as Error).message)
      : error;
  }
}

/** It throws for a CryptoKey or a Blob, which only Deno's own KV can read. */
export function deserialize(data: Uint8Array): unknown {
  const value = readV8(data);
  if (value !== UNCOMMON) return value;
  try {
    return loadV8().deserialize(inCommonFormat(data));
  } catch (cause) {
    // node:v8 takes such an object for a typed array of an unknown class.
    if (!/is not a constructor/.test(`${cause}`)) throw cause;
    const why = "The value holds an object that only Deno's own KV can read, such as a Blob";
    throw new TypeError(why, { cause });
  }
}

/** Whether every store can take these bytes as they are. If not, they may still decode. */
export function isPortable(stored: StoredValue): boolean {
  if (stored instanceof LazyValue) return false;
  const { encoding, data } = stored;
  return encoding !== Encoding.v8 ||
    (data[1] <= NEWEST_KNOWN_FORMAT && !data.includes(HOST_OBJECT));
}

/** V8's bytes, marked so that every supported Deno reads them. */
export function inCommonFormat(data: Uint8Array): Uint8Array {
  if (data[1] !== NEWEST_KNOWN_FORMAT) return data;
  const copy = Buffer.from(data);
  copy[1] = V8_FORMAT;
  return copy;
}

/** Throws for a member that V8 would silently turn into `{}`, or a plain Error. */
export function checkMembers(value: object): void {
  let seen: Set<unknown> | undefined;
  const pending = [value];
  const visit = (member: unknown): void => {
    if (typeof member !== "object" || member === null) return;
    if ((seen ??= new Set([value])).has(member)) return;
    seen.add(member);
    pending.push(member);
  };
  for (let next; (next = pending.pop());) {
    if (ArrayBuffer.isView(next)) continue;
    if (next instanceof Map) next.forEach((member, key) => (visit(key), visit(member)));
    else if (next instanceof Set) next.forEach(visit);
    else if (next instanceof Error && !(next instanceof DOMException)) visit(next.cause);
    else {
      refusePlatformObject(next);
      for (const member of Object.values(next)) visit(member);
    }
  }
}

const CLONEABLE = new Set<unknown>(
  [Object, Array, Date, RegExp, ArrayBuffer, String, Number, Boolean, BigInt]
    .map(({ prototype }) => prototype),
);

/** An instance of a class of the platform, such as a Blob or URL, keeps its content out of sight. */
function refusePlatformObject(object: object): void {
  let prototype = Object.getPrototypeOf(object);
  for (; prototype && !CLONEABLE.has(prototype); prototype = Object.getPrototypeOf(prototype)) {
    const name = String(prototype.constructor?.name);
    const isPlatform = Reflect.get(globalThis, name)?.prototype === prototype ||
      prototype === WebAssembly.Module.prototype;
    if (!isPlatform || prototype === EventTarget.prototype) continue;
    const advice = object instanceof Blob ? "; use setBlob" : "";
    throw new TypeError(`A ${name} cannot be stored in this Deno.Kv${advice}`);
  }
}
