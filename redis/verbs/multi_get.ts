import { InexactNumberError, parseExactly } from "../../core/exact_json.ts";
import { kindOf } from "../../core/failure.ts";
import { textIfExact, toBytes } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { KeyReader } from "../read/key_reader.ts";
import { readWhole } from "../read/read_whole.ts";
import { checkOptions, checkSource } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { Job } from "../../core/bulk/batch.ts";
import { schedule } from "../../core/bulk/scheduler.ts";
import type { Source } from "../../core/bulk/types.ts";
import { fullName, keyTarget } from "./key_target.ts";
import type { RawReply, RedisStore } from "../store.ts";
import type { RedisMultiGetOptions } from "../types.ts";

interface Lookup extends Job<string> {
  name: string;
  position: number;
}

const FORMS = {
  text: toText,
  // A copy, because a reply is a view of a buffer that holds other replies too.
  bytes: (value: Uint8Array) => new Uint8Array(value),
  json(value: Uint8Array, key: string): unknown {
    const text = toText(value, key);
    try {
      return parseExactly(text);
    } catch (error) {
      if (error instanceof InexactNumberError) {
        throw new RangeError(
          `The value of ${JSON.stringify(key)} has a number that is too large to keep exactly; ` +
            'read it with { as: "text" }',
        );
      }
      // The parser's own message quotes the value, which may be a secret.
      throw new SyntaxError(`The value of ${JSON.stringify(key)} is not JSON`);
    }
  },
};

function toText(value: Uint8Array, key: string): string {
  const text = textIfExact(value);
  if (typeof text === "string") return text;
  throw new TypeError(
    `The value of ${JSON.stringify(key)} is not UTF-8; read it with { as: "bytes" }`,
  );
}

export async function multiGet(
  store: RedisStore,
  keys: Source<string>,
  options: RedisMultiGetOptions = {},
): Promise<unknown[]> {
  checkOptions(options, ["as"]);
  const { as = "text" } = options;
  if (!Object.hasOwn(FORMS, as)) throw new TypeError('as must be "text", "bytes" or "json"');
  checkSource(keys, "keys");
  return await new Operation<string>(options).run(async (operation) => {
    const values: unknown[] = [];
    const reader = new KeyReader(new Endpoint(store, operation));
    const target = keyTarget<Lookup>(store, operation, async (lookups) => {
      const names = lookups.map(({ name }) => name);
      const replies = await operation.request(() => store.send(["MGET", ...names]))
        .catch(async (error) => {
          if (kindOf(error) !== "too-large" || lookups.length > 1) throw error;
          // One value beyond Upstash's cap on a reply is read in parts.
          const found = await readWhole(reader, lookups[0].key);
          return [found?.type === "string" ? toBytes(found.rows[0][0]) : null];
        }) as RawReply[];
      replies.forEach((reply, index) => {
        const { position, key } = lookups[index];
        if (reply !== null) values[position] = FORMS[as](reply as Uint8Array, key);
      });
      operation.read += lookups.length;
    });
    await schedule(operation, target, (add) =>
      add(keys, (key) => {
        const name = fullName(store, key);
        return { key, name, position: values.push(null) - 1, bytes: name.length, keyBytes: 0 };
      }));
    // A null in the place of a key that could not be read would pass for a missing key.
    if (operation.errors.length > 0) throw operation.errors[0];
    return values;
  });
}
