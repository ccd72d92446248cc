import { Buffer } from "node:buffer";
import { isAnyArrayBuffer } from "node:util/types";
import type { Bytes } from "./bytes_commands.ts";

const only = (position: number) => (index: number) => index === position;

/** Where one value belongs. An array there would spill into the options or fields that follow. */
const IS_VALUE = new Map<string, (index: number) => boolean>([
  ...["set", "setnx", "getset", "append", "publish", "spublish"]
    .map((name) => [name, only(1)] as const),
  ...["setex", "psetex", "setrange", "hsetnx", "lset"].map((name) => [name, only(2)] as const),
  ...["mset", "msetnx"].map((name) => [name, (index: number) => index % 2 === 1] as const),
  ...["hset", "hmset"].map((name) => [name, (index: number) => index > 0 && !(index % 2)] as const),
]);

/** The argument that iovalkey spreads into pairs when it is an object and comes last. */
const RECORD_INDEX = new Map([["mset", 0], ["msetnx", 0], ["hset", 1], ["hmset", 1]]);

/** Checks the arguments as they were passed, before arrays and records are spread. */
export function checkShape(name: string, args: unknown[]): TypeError | undefined {
  let index = 0;
  let last: unknown;
  for (const arg of args) {
    if (Array.isArray(arg)) {
      if (IS_VALUE.get(name)?.(index)) return refusal(name, index, arg);
      index += arg.length;
      last = arg.at(-1);
    } else {
      index++;
      last = arg;
    }
  }
  if (typeof last === "object" && RECORD_INDEX.get(name) === index - 1 && isBytes(last)) {
    return new TypeError(`${name}: argument ${index} is bytes with no value after it`);
  }
}

export function isScript(name: string): boolean {
  return /^(eval|evalsha|fcall)(_ro)?$/.test(name);
}

/**
 * Turns each spread argument into a string or a Buffer, in place, up to the first bad one. From
 * `scriptArgumentsAt` on, null and undefined are the empty string, by which scripts mean "none".
 */
export function encodeArguments(
  name: string,
  args: unknown[],
  scriptArgumentsAt?: number,
): TypeError | undefined {
  for (let index = 0; index < args.length; index++) {
    const arg = args[index];
    if (typeof arg === "string") continue;
    if (isScalar(arg)) args[index] = String(arg);
    else if (isBytes(arg)) args[index] = snapshotBytes(arg);
    else {
      scriptArgumentsAt ??= isScript(name) ? 2 + Number(args[1]) : Infinity;
      if ((arg === undefined || arg === null) && index >= scriptArgumentsAt) args[index] = "";
      else return refusal(name, index, arg);
    }
  }
}

function isScalar(arg: unknown): boolean {
  const type = typeof arg;
  return type === "number" ? !Number.isNaN(arg) : type === "bigint" || type === "boolean";
}

/** False for a buffer that was transferred away, which would read as empty. */
function isBytes(arg: unknown): arg is Bytes {
  const buffer = ArrayBuffer.isView(arg) ? arg.buffer : arg;
  return isAnyArrayBuffer(buffer) && !(buffer as ArrayBuffer).detached;
}

function refusal(name: string, index: number, arg: unknown): TypeError {
  return new TypeError(
    `${name}: argument ${index + 1} is ${describe(arg)}; expected a string, a number or bytes`,
  );
}

/** Names the kind of value and never shows it, since it may be a secret. */
function describe(arg: unknown): string {
  if (arg === undefined || arg === null || typeof arg === "number") return String(arg);
  if (Array.isArray(arg)) return "an array";
  if (ArrayBuffer.isView(arg) || isAnyArrayBuffer(arg)) return "a detached buffer";
  return typeof arg === "object" ? "an object" : `a ${typeof arg}`;
}

const LARGE = 64 * 1024;
const latest = new WeakMap<Bytes, WeakRef<Buffer>>();

/**
 * Copies `bytes`, since a command is written later and the caller may reuse them at once. A large
 * value that is sent many times, unchanged, shares one copy.
 */
function snapshotBytes(bytes: Bytes): Buffer {
  const view = ArrayBuffer.isView(bytes)
    ? new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength)
    : new Uint8Array(bytes);
  if (view.length < LARGE) return Buffer.from(view);
  const previous = latest.get(bytes)?.deref();
  if (previous?.equals(view)) return previous;
  const copy = Buffer.from(view);
  latest.set(bytes, new WeakRef(copy));
  return copy;
}
