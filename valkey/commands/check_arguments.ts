import { Buffer } from "node:buffer";
import { isAnyArrayBuffer } from "node:util/types";
import type { Bytes } from "./sendable.ts";
import { REQUIRED_ARGUMENTS } from "./command_table.ts";

const only = (position: number) => (index: number) => index === position;

/** Where one value belongs. An array there would spill into the options or fields that follow. */
const IS_VALUE = new Map<string, (index: number, before: unknown[]) => boolean>([
  ...["set", "setnx", "getset", "append", "publish", "spublish", "delifeq"]
    .map((name) => [name, only(1)] as const),
  ...["setex", "psetex", "setrange", "hsetnx", "lset"].map((name) => [name, only(2)] as const),
  ...["mset", "msetnx"].map((name) => [name, (index: number) => index % 2 === 1] as const),
  ...["hset", "hmset"].map((name) => [name, (index: number) => index > 0 && !(index % 2)] as const),
  ["msetex", (index, before) => index > 0 && index <= 2 * Number(before[0]) && !(index % 2)],
  ["hsetex", (index, before) => {
    const token = before.findIndex((word, at) => at > 0 && /^fields$/i.test(textOf(word)));
    return token > 0 && index > token + 1 && (index - token) % 2 === 1;
  }],
]);

/** The argument that iovalkey spreads into pairs when it is an object and comes last. */
const RECORD_INDEX = new Map([["mset", 0], ["msetnx", 0], ["hset", 1], ["hmset", 1]]);

/** Options that need a value, so that `undefined` after one is no absent callback. */
const TAKES_VALUE = /^([ep]x(at)?|ifeq|match|count|type|limit|rank|maxlen|store|by|db)$/i;

/**
 * Spreads arrays, and leaves out an absent callback and a record's undefined fields. Gives a
 * TypeError for an array or bytes that would be taken for something else.
 */
export function spreadArguments(name: string, args: unknown[]): unknown[] | TypeError {
  const spread: unknown[] = [];
  for (const arg of args) {
    if (!Array.isArray(arg)) spread.push(arg);
    else if (IS_VALUE.get(name)?.(spread.length, spread)) return refusal(name, spread.length, arg);
    else for (const element of arg) spread.push(element);
  }
  if (args.at(-1) === undefined && isComplete(name, spread.slice(0, -1))) spread.pop();

  const last = spread.at(-1);
  if (!isRecord(name, spread)) return spread;
  if (isBytes(last)) {
    return new TypeError(`${name}: argument ${spread.length} is bytes with no value after it`);
  }
  return spread.with(-1, withoutUndefined(last as object));
}

/** True if `args` need no more, and no key or value could follow them. */
function isComplete(name: string, args: unknown[]): boolean {
  const required = REQUIRED_ARGUMENTS.get(name) ?? Infinity;
  if (args.length <= required) return args.length === required || isRecord(name, args);
  return !TAKES_VALUE.test(textOf(args.at(-1)));
}

function textOf(arg: unknown): string {
  return typeof arg === "string" ? arg : "";
}

function isRecord(name: string, args: unknown[]): boolean {
  const last = args.at(-1);
  return typeof last === "object" && last !== null && RECORD_INDEX.get(name) === args.length - 1;
}

function withoutUndefined(record: object): object {
  const isMap = record instanceof Map;
  if (!(isMap ? [...record.values()] : Object.values(record)).includes(undefined)) return record;
  const defined = (isMap ? [...record] : Object.entries(record))
    .filter(([, value]) => value !== undefined);
  return isMap ? new Map(defined) : Object.fromEntries(defined);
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
