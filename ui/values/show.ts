// Keys and values, for reading.
import { html } from "hono/html";
import { isObject, isPlainObject } from "../../core/arguments.ts";
import { printable, shorten } from "../../formats/text.ts";
import { KvU64 } from "../../kv/database/codec/built_ins.ts";
import type { Content, Html } from "../html/parts.ts";
import type { Visit } from "../visit.ts";

const LONGEST_PREVIEW = 200;
const ON_ONE_LINE = { breakLength: Infinity, compact: true };
/** Text that would pass for another type, or could not be seen, without its quotes. */
const NEEDS_QUOTES = /^$|^[\s"]|\s$|^(-?[\d.]+n?|true|false|null|undefined|NaN)$/;

export function typeOf(value: unknown): string {
  if (!isObject(value)) return value === null ? "null" : typeof value;
  if (isPlainObject(value)) return "object";
  return value instanceof KvU64 ? "KvU64" : Object.getPrototypeOf(value).constructor.name;
}

/** The start of a value, on one line. */
export function previewText(value: unknown): string {
  const text = typeof value === "string"
    ? NEEDS_QUOTES.test(value) ? `"${value}"` : value.replace(/\r?\n/g, " ↵ ")
    : value instanceof KvU64
    ? `${value.value}`
    : value instanceof Error
    ? String(value)
    : value instanceof Uint8Array
    ? `‹${toHex(value.subarray(0, LONGEST_PREVIEW))}›`
    : Deno.inspect(value, { ...ON_ONE_LINE, depth: 2, iterableLimit: 10 });
  return printable(shorten(text, LONGEST_PREVIEW));
}

export function preview(value: unknown): Html {
  return inColorOf(value, previewText(value));
}

/** All of a value that has no members. */
export function fullText(value: unknown): string {
  if (typeof value === "string") return value === "" ? '""' : printableLines(value);
  if (value instanceof KvU64) return `${value.value}`;
  if (value instanceof Error) return printableLines(value.stack ?? String(value));
  if (value instanceof ArrayBuffer) return toHex(new Uint8Array(value));
  if (value instanceof Uint8Array || value instanceof DataView) {
    return toHex(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  }
  const all = { depth: 8, iterableLimit: Infinity, strAbbreviateSize: Infinity };
  return printable(Deno.inspect(value, { ...ON_ONE_LINE, ...all }));
}

export function inColorOf(value: unknown, text: string): Html {
  const color = typeof value === "string"
    ? "text"
    : value instanceof Date
    ? "date"
    : typeof value === "number" || typeof value === "bigint" || value instanceof KvU64
    ? "number"
    : isObject(value)
    ? "code"
    : "word";
  return html`<span class="v-${color}">${text}</span>`;
}

/** Line breaks and tabs stay. What else would be invisible, or reorder text, is escaped. */
export function printableLines(text: string): string {
  return text.replace(/\r\n/g, "\n").replace(/[^\n\t]+/g, printable);
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

export function keyText(key: Deno.KvKey): string {
  return key.map(previewText).join(" / ");
}

export function keyParts(key: Deno.KvKey): Content {
  return key.map((part, index) => [
    index > 0 && html`
      <i class="slash">/</i>
    `,
    preview(part),
  ]);
}

/** The heading of a key or prefix. Each part before the last leads to the entries under it. */
export function breadcrumbs(visit: Visit, key: Deno.KvKey): Html {
  const name = (length: number) =>
    length > 0 ? shorten(previewText(key[length - 1]), 50) : "All entries";
  const above = key.map((_, length) => {
    const href = visit.link("data", { prefix: key.slice(0, length) });
    return html`
      <a href="${href}">${name(length)}</a> <i class="slash">/</i>
    `;
  });
  return html`<h1 class="crumbs">${above}<bdi>${name(key.length)}</bdi></h1>`;
}

/** A key in characters that any header and file system take. */
export function fileName(key: Deno.KvKey): string {
  return keyText(key).replace(/[^\w.]+/g, "-").replace(/^[.-]+|[.-]+$/g, "").slice(0, 100);
}
