import { traced } from "../../core/telemetry/bulk.ts";
import { BlobKeys } from "./layout.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";

/**
 * The content that a blob had when `getBlob` found it. Each method reads it anew, and fails if it
 * does not check out, or has been replaced or deleted since.
 */
export interface StoredBlob {
  /** In bytes. */
  readonly size: number;
  /** The media type, or "". */
  readonly type: string;
  /** Unix time in milliseconds, if it expires. */
  readonly expiresAt?: number;
  /** The content, read about 10 MB ahead of the consumer. */
  stream(): ReadableStream<Uint8Array>;
  /** The whole content. */
  bytes(): Promise<Uint8Array<ArrayBuffer>>;
  /** The whole content, as UTF-8. */
  text(): Promise<string>;
}

/**
 * Finds the blob at `key`, or gives null. The options hold for reading its content too.
 *
 * @example
 * ```ts
 * import { getBlob } from "@scope/kvkit/kv";
 *
 * export async function avatar(kv: Deno.Kv, user: number): Promise<Response> {
 *   const blob = await getBlob(["avatar", user], { kv });
 *   if (!blob) return new Response(null, { status: 404 });
 *   return new Response(blob.stream(), { headers: { "content-type": blob.type } });
 * }
 * ```
 */
export async function getBlob(
  key: Deno.KvKey,
  options: KvOptions = {},
): Promise<StoredBlob | null> {
  checkKvOptions(options);
  const keys = new BlobKeys(key);
  const { readHead, withBlob } = await import("./access.ts");
  const { download } = await import("./download.ts");
  const head = await withBlob(keys, traced("getBlob", options), readHead);
  if (!head || (head.expiresAt ?? Infinity) <= Date.now()) return null;
  const { size, type, expiresAt } = head;

  const bytes = async () => {
    const whole = new Uint8Array(size);
    let filled = 0;
    for await (const part of download(keys, head, options)) {
      whole.set(part, filled);
      filled += part.length;
    }
    return whole;
  };
  return {
    size,
    type,
    ...expiresAt !== undefined && { expiresAt },
    stream: () => ReadableStream.from(download(keys, head, options)),
    bytes,
    text: async () => new TextDecoder("utf-8", { ignoreBOM: true }).decode(await bytes()),
  };
}
