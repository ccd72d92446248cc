import { listReader } from "./foreign/list_reader.ts";
import type { Reader, StoreReader } from "../database/reader.ts";

/** A property, so that a wrapper that forwards to a handle has its reader too. */
const READER = Symbol("kvkit.reader");

/** A handle, or a reader that stands for one, such as a snapshot. */
export type Readable = Deno.Kv | Reader;

/** Gives `kv`, from then on read through `reader`. */
export function withReader<Kv extends Deno.Kv>(kv: Kv, reader: StoreReader): Kv {
  return Object.defineProperty(kv, READER, { value: reader });
}

/** A handle that was given no reader is read through its own `list` and `getMany`. */
export function readerOf(kv: Deno.Kv): StoreReader;
export function readerOf(source: Readable): Reader;
export function readerOf(source: Readable): Reader {
  if (!("list" in source)) return source;
  return (source as { [READER]?: StoreReader })[READER] ?? listReader(source);
}
