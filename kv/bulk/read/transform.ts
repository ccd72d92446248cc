import { checkFields, isPlainObject } from "../../../core/arguments.ts";
import { NameSet } from "../../../core/name_set.ts";
import { unlessAborted } from "../../../core/promises.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import { copyKey, copyValue } from "../../database/codec/copy_input.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { KvOperation } from "../options.ts";
import type { Entry, Expiring } from "./decode_entries.ts";

/** The option of `copy`, `exportEntries` and `exportToFile` that changes entries on their way. */
export interface TransformOptions {
  /**
   * Decides about each entry before it is written: `{ value?, key? }` changes it, null leaves it
   * out, and undefined keeps it. If it throws, or gives two entries one key, that entry fails and
   * is not written. It cannot go with a mirror.
   */
  transform?(
    entry: Deno.KvEntry<unknown> & Expiring,
  ):
    | { value?: unknown; key?: Deno.KvKey }
    | null
    | undefined
    | void
    | Promise<{ value?: unknown; key?: Deno.KvKey } | null | undefined | void>;
}

type Transform = NonNullable<TransformOptions["transform"]>;

/** These change no key, so there is no need to remember the keys that have been written. */
const filters = new WeakSet<Transform>();

/** A transform that leaves out the entries which fail `test`. */
export function keeping(test: (entry: Entry) => boolean): Transform {
  const transform = (entry: Entry) => test(entry) ? undefined : null;
  filters.add(transform);
  return transform;
}

/** The pages of one call, as `transform` changes them. */
export async function* transformed(
  pages: AsyncIterable<Entry[]>,
  operation: KvOperation,
  transform: Transform,
): AsyncGenerator<Entry[], void> {
  const written = filters.has(transform) ? undefined : new NameSet();
  for await (const page of pages) {
    const kept: Entry[] = [];
    for (const entry of page) {
      // The function may change the entry that it is given.
      const key = written ? copyKey(entry.key) : entry.key;
      try {
        const given = transform(entry);
        const answer = given instanceof Promise
          ? await unlessAborted(given, operation.stopped)
          : given;
        if (answer === null) operation.leftOut++;
        else kept.push(written ? withAnswer(entry, written, answer) : entry);
      } catch (reason) {
        operation.stopped.throwIfAborted();
        operation.fail(key, reason);
      }
    }
    operation.reportProgress();
    yield kept;
  }
}

function withAnswer(entry: Entry, written: NameSet, answer: unknown = {}): Entry {
  if (!isPlainObject(answer)) {
    throw new TypeError("transform must give { value?, key? }, null or undefined");
  }
  // The last two come along with `{ ...entry, value }`.
  checkFields(answer, ["value", "key", "versionstamp", "expiresAt"], "field");
  const key = copyKey((answer.key ?? entry.key) as Deno.KvKey);
  const id = encodeKey(key);
  if (id === "") throw new TypeError("A key cannot be empty");
  if (!written.add(fromByteText(id))) {
    throw new Error("transform gave an earlier entry the same key");
  }
  // The function may refill one object for every entry.
  return { ...entry, key, value: "value" in answer ? copyValue(answer.value) : entry.value };
}
