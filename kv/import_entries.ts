import { isSource } from "../core/arguments.ts";
import { schedule } from "../core/bulk/scheduler.ts";
import type { MultiResult } from "../core/bulk/types.ts";
import { Committer } from "./write/committer.ts";
import { type Expiry, expiryFunction } from "./write/expiry.ts";
import { toSet } from "./write/mutation.ts";
import { LineSplitter } from "../core/backup/line_splitter.ts";
import { parseLine } from "../core/backup/parse_line.ts";
import { readKey, readValue } from "./backup/read_entry.ts";
import { checkKvOptions, type KvOptions, withStore } from "./store/options.ts";

/** A file that begins with this many bad lines is not a backup. */
const BAD_START_LINES = 100;

/** Options of {@linkcode importEntries}. */
export interface ImportOptions extends KvOptions {
  /**
   * Replace keys that exist, instead of skipping them.
   * @default {false}
   */
  overwrite?: boolean;
  /** When the entries expire. A backup does not hold their expiry. */
  expireIn?: Expiry;
}

/**
 * Restores a backup made by `exportEntries` or by `@deno/kv-utils`. A bad line is a failed key
 * (`[]` if the key is unreadable) whose error gives the line's number; the other lines are applied.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { exportEntries, importEntries } from "@scope/kvkit/kv";
 *
 * await using old = await tempKv([[["user", 1], "Ada"], [["user", 2], "Grace"]]);
 * await using kv = await tempKv([[["user", 2], "Grace Hopper"]]);
 * const result = await importEntries(exportEntries({ prefix: [] }, { kv: old }), { kv });
 * assert.deepEqual(result, { ok: true, count: 1, skipped: 1 });
 * ```
 */
export async function importEntries(
  backup: string | Uint8Array | Blob | AsyncIterable<Uint8Array | string>,
  options: ImportOptions = {},
): Promise<MultiResult> {
  checkKvOptions(options, ["overwrite", "expireIn"]);
  const chunks = chunksOf(backup);
  const expiryOf = expiryFunction(options.expireIn);
  return await withStore(options, async (kv, operation) => {
    const splitter = new LineSplitter();
    let anyGoodLine = false;

    function toMutation(line: Uint8Array) {
      let key: Deno.KvKey = [];
      let value: unknown;
      try {
        const json = parseLine(line);
        if (!json) return;
        key = readKey(json.key);
        value = readValue(json.value);
      } catch (cause) {
        const message = `Line ${splitter.number}: ${(cause as Error).message}`;
        operation.fail(key, new SyntaxError(message));
        if (anyGoodLine || operation.errors.length < BAD_START_LINES) return;
        throw new SyntaxError(`This is not a backup. ${operation.errors[0].message}`);
      }
      anyGoodLine = true;
      return toSet(operation, key, value, expiryOf({ key, value }));
    }

    const committer = new Committer(kv, operation, options.overwrite ? "set" : "insert");
    await schedule(operation, committer, async (add) => {
      const utf8 = new TextEncoder();
      for await (const chunk of chunks) {
        await add(
          splitter.lines(typeof chunk === "string" ? utf8.encode(chunk) : chunk),
          toMutation,
        );
      }
      await add([splitter.finish()], toMutation);
    });
    return { ...operation.result(), skipped: operation.skipped };
  });
}

function chunksOf(backup: Parameters<typeof importEntries>[0]) {
  if (typeof backup === "string" || backup instanceof Uint8Array) return [backup];
  if (backup instanceof Blob) return backup.stream();
  if (isSource(backup)) return backup;
  throw new TypeError("A backup is text, bytes, a Blob or a stream, such as file.readable");
}
