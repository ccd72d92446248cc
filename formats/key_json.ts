// A Deno KV key as a JSON array that people can type. A part that JSON lacks is spelt as in an export.
import { checkNumbers } from "../core/exact_json.ts";
import { readKey } from "../kv/export/read_entry.ts";
import { writeKeyPart } from "../kv/export/write_entry.ts";

export function toKeyJson(key: Deno.KvKey): string {
  return `[${key.map((_, index) => partJson(key, index))}]`;
}

/** It throws for text that is no such array. */
export function fromKeyJson(text: string): Deno.KvKey {
  const parts: unknown[] = JSON.parse(text);
  checkNumbers(text);
  return readKey(parts.map((value) => typeof value === "object" ? value : typed(value)));
}

function partJson(key: Deno.KvKey, index: number): string {
  const part = key[index];
  if (Object.is(part, -0)) return "-0";
  const isPlain = typeof part === "string" || typeof part === "boolean" || Number.isFinite(part);
  return isPlain ? JSON.stringify(part) : writeKeyPart(key, index);
}

function typed(value: unknown): object {
  return { type: typeof value, value };
}
