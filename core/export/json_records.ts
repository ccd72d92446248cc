import { type Backup, checkExportSource, exportBytes } from "./export_bytes.ts";
import { KeyTemplate } from "./key_template.ts";
import type { Selected } from "./mark.ts";

/** An input that says how it is to be read. */
export class JsonInput implements AsyncIterable<Uint8Array> {
  readonly source: Backup;
  /** With it, each line is a record that is stored whole. Without it, each is an entry. */
  readonly template?: KeyTemplate;
  /** What errors call a line: "Record" if the lines were made from the elements of an array. */
  unit: "Line" | "Record" = "Line";
  /** What each export that was read from it had selected. Undefined stands for every key. */
  readonly selections: (Selected | undefined)[] = [];

  constructor(source: Backup, key?: string | Deno.KvKey) {
    checkExportSource(source);
    this.source = source;
    this.template = key === undefined ? undefined : new KeyTemplate(key);
  }

  static of(source: Backup): JsonInput {
    return source instanceof JsonInput ? source : new JsonInput(source);
  }

  /** A test for the keys that any of its exports selected. Input that does not say selects all. */
  selects<Key>(toTest: (selected: Selected) => (key: Key) => boolean): (key: Key) => boolean {
    if (this.selections.length === 0 || this.selections.includes(undefined)) return () => true;
    const tests = this.selections.map((selected) => toTest(selected!));
    return (key) => tests.some((test) => test(key));
  }

  [Symbol.asyncIterator](): AsyncGenerator<Uint8Array> {
    return exportBytes(this.source);
  }
}

/**
 * Makes plain JSON records, one on each line, into an input for `importEntries` and `diff`. Each
 * record is stored whole, under a key that is made from its fields.
 *
 * In `key`, `{id}` stands for a field, `{address.city}` for a nested one, and `{{` and `}}` for
 * braces. On Deno KV, a part that is only a field keeps the field's JSON type. For the keys of
 * Valkey or Upstash, give text such as `"user:{id}"`; the record is stored as JSON in a string.
 *
 * A record fails if it lacks a field, if an earlier record has the same key, or if Deno KV would
 * round one of its integers. The error gives the line's number.
 *
 * @throws {TypeError} If `key` names no field, or has a brace without its partner.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { importEntries, jsonRecords } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * const lines = '{"id":1,"name":"Ada"}\n{"id":2,"name":"Grace"}\n';
 * await importEntries(jsonRecords(lines, ["users", "{id}"]), { kv });
 * assert.deepEqual((await kv.get(["users", 2])).value, { id: 2, name: "Grace" });
 * ```
 */
export function jsonRecords(input: Backup, key: string | Deno.KvKey): Backup {
  return new JsonInput(input, key ?? "");
}
