import { Operation } from "../bulk/operation.ts";
import type { BulkOptions, MultiResult } from "../bulk/types.ts";
import { marker, type Origin } from "./mark.ts";

/** Options of an export as a stream. */
export interface ExportStreamOptions<Key = Deno.KvKey> extends BulkOptions {
  /**
   * Accept an export that matches nothing. With false, that fails the stream.
   * @default {true}
   */
  allowEmpty?: boolean;
  /**
   * Told the count and the failed keys, before the stream ends. Without it, failed keys fail the
   * stream after its last line, so that they cannot go unnoticed.
   */
  onResult?(result: MultiResult<Key>): void;
}

/**
 * An export as a bulk call of its own, which begins at the first read of the stream. `lines` gives
 * each line's JSON members without braces, as in `"key":"a","value":1`. It adds the keys that it
 * exports to `operation.read`, and reports the others to `operation.fail`.
 */
export function exportStream<Key>(
  origin: Origin,
  options: ExportStreamOptions<Key>,
  lines: (operation: Operation<Key>) => AsyncIterable<string[]>,
): ReadableStream<Uint8Array> {
  return ReadableStream.from(
    Operation.stream<Key, Uint8Array>(options, async function* (operation) {
      const utf8 = new TextEncoder();
      const toLine = marker(origin);
      // Only the next line shows that this one is not the last.
      let held: string | undefined;
      for await (const some of lines(operation)) {
        let text = "";
        for (const members of some) {
          if (held !== undefined) text += toLine(held);
          held = members;
        }
        if (text) yield utf8.encode(text);
        operation.reportProgress();
        operation.stopped.throwIfAborted();
      }
      // On a server, a database among the keys always fails, and no mirror deletes one.
      const lacksKeys = origin.store === "kv" && operation.errors.length > 0;
      if (held !== undefined) yield utf8.encode(toLine(held, true, lacksKeys));
      conclude(operation, options);
    }),
  );
}

function conclude<Key>(operation: Operation<Key>, options: ExportStreamOptions<Key>): void {
  const { read: count, errors } = operation;
  const refusesEmpty = count === 0 && options.allowEmpty === false;
  if (errors.length > 0 && (refusesEmpty || !options.onResult)) {
    const keys = errors.length === 1 ? "1 key" : `${errors.length} keys`;
    throw new Error(`The export lacks ${keys}, and holds the other ${count}. ${errors[0].message}`);
  }
  if (refusesEmpty) {
    throw new Error("The export matches nothing; set allowEmpty if that is intended");
  }
  options.onResult?.({ ...operation.result(), count });
}
