import { fromBase64 } from "../../core/base64.ts";
import type { CommandResult, Reply } from "../types.ts";

/** A reply whose strings are exact bytes. */
export type ByteReply = Uint8Array<ArrayBuffer> | number | bigint | null | ByteReply[];

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * The results in a reply's body: one object, or an array of `count`. Strings are bytes if `base64`.
 * Gives undefined for a body of any other shape.
 */
export function parseReply(
  text: string,
  count: number | undefined,
  base64: boolean,
): CommandResult<unknown>[] | undefined {
  try {
    let results = toResults(JSON.parse(text), count);
    // A reviver is slow, so it runs only when a number was rounded without it.
    if (results?.some(({ result }) => isRounded(result))) {
      results = toResults(JSON.parse(text, exactIntegers), count);
    }
    if (base64) {
      for (const entry of results ?? []) {
        if (entry.error === undefined) entry.result = toBytes(entry.result);
      }
    }
    return results;
  } catch {
    return undefined;
  }
}

/** The text of a body of the form `{ error }`. */
export function parseError(text: string): string | undefined {
  return parseReply(text, undefined, false)?.[0].error;
}

/** The reply as it would have come without base64. */
export function toText(reply: ByteReply): Reply {
  if (reply instanceof Uint8Array) return decoder.decode(reply);
  return Array.isArray(reply) ? reply.map(toText) : reply;
}

function toResults(body: unknown, count: number | undefined) {
  const entries = count === undefined ? [body] : body;
  return Array.isArray(entries) && entries.length === (count ?? 1) && entries.every(isResult)
    ? entries
    : undefined;
}

function isResult(entry: unknown): entry is CommandResult<unknown> {
  if (typeof entry !== "object" || entry === null) return false;
  const { result, error } = entry as CommandResult<unknown>;
  return error === undefined ? result !== undefined : typeof error === "string";
}

function isRounded(reply: unknown): boolean {
  if (typeof reply === "number") return Math.abs(reply) > Number.MAX_SAFE_INTEGER;
  return Array.isArray(reply) && reply.some(isRounded);
}

function exactIntegers(_key: string, value: unknown, context?: { source: string }): unknown {
  return typeof value === "number" && isRounded(value) && /^-?\d+$/.test(context!.source)
    ? BigInt(context!.source)
    : value;
}

function toBytes(reply: unknown): unknown {
  // Upstash leaves the status reply OK unencoded.
  if (reply === "OK") return new TextEncoder().encode(reply);
  if (typeof reply === "string") return fromBase64(reply);
  return Array.isArray(reply) ? reply.map(toBytes) : reply;
}
