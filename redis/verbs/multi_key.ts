// multiSet, multiGet and multiDelete, which send MSET, MGET and UNLINK for many keys at once.
import { allOnceSettled } from "../../core/promises.ts";
import {
  areSelectors,
  checkExpiry,
  checkOptions,
  checkSource,
  toEntry,
} from "../../core/arguments.ts";
import type { Job } from "../../core/bulk/batch.ts";
import { schedule, type Target } from "../../core/bulk/scheduler.ts";
import type { BulkOptions, EntryInput, MultiResult, Source } from "../../core/bulk/types.ts";
import { InexactNumberError, parseExactly } from "../../core/exact_json.ts";
import { isAboutKeys, kindOf, refusal } from "../../core/failure.ts";
import { text, textIfExact, toBytes } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { PART_BYTES } from "../key.ts";
import { KeyReader, readWhole } from "../read/key_reader.ts";
import { RedisSelection } from "../selection.ts";
import type { RawArgument, RawCommand, RawReply, RedisStore } from "../store.ts";
import type {
  KeySelectors,
  RedisBulkValue,
  RedisExcludeOptions,
  RedisMultiGetOptions,
  RedisMultiSetOptions,
} from "../types.ts";

interface Write extends Job<string> {
  id: string;
  value: RawArgument;
  expireIn?: number;
}

export async function multiSet(
  store: RedisStore,
  entries: Source<EntryInput<string, RedisBulkValue>>,
  options: RedisMultiSetOptions = {},
): Promise<MultiResult<string>> {
  checkOptions(options, ["expireIn"]);
  checkSource(entries, "entries");
  checkExpiry(options.expireIn);
  return await Endpoint.run(store, options, async (to) => {
    const { operation } = to;
    const target = keyTarget<Write>(to, async (writes) => {
      await to.apply(writes.length, () => store.send(toCommand(writes)));
      operation.applied += writes.length;
    }, (write) => write.expireIn === undefined);
    await schedule(operation, target, (add) =>
      add(entries, (input) => {
        const { key, value, expireIn = options.expireIn } = toEntry(input);
        try {
          return toWrite(store, key, value, expireIn);
        } catch (reason) {
          operation.fail(key, reason);
        }
      }));
    return operation.result();
  });
}

function toWrite(store: RedisStore, key: string, input: unknown, expireIn?: number): Write {
  const id = fullName(store, key);
  const value = toArgument(input);
  const bytes = id.length + value.length;
  expireIn = checkExpiry(expireIn);
  const write = { key, id, value, expireIn, bytes, keyBytes: 0, alone: false };
  const route = typeof value === "string" ? "shared" : store.route(toCommand([write]));
  if (route === "none") throw refusal("The store has no way to take bytes under this key");
  write.alone = route === "own-request" || bytes > PART_BYTES;
  return write;
}

function toArgument(value: unknown): RawArgument {
  if (typeof value === "string") return wellFormed(value);
  if (typeof value === "bigint" || Number.isFinite(value)) return String(value);
  // Copies, because a source may refill its buffer while the batch waits.
  if (value instanceof ArrayBuffer) return new Uint8Array(value.slice());
  if (ArrayBuffer.isView(value)) {
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength).slice();
  }
  const found = value === null || typeof value === "number" ? value : typeof value;
  throw new TypeError(`A value must be a string, a finite number or bytes, not ${found}`);
}

function toCommand(writes: Write[]): RawCommand {
  const [{ id, value, expireIn }] = writes;
  // PSETEX, unlike SET, has the value last, where Upstash takes bytes. It refuses 0.
  if (expireIn !== undefined) return ["PSETEX", id, String(expireIn || 1), value];
  const command: RawCommand = [writes.length === 1 ? "SET" : "MSET"];
  for (const write of writes) command.push(write.id, write.value);
  return command;
}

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
  return await Endpoint.run(store, options, async (from) => {
    const { operation } = from;
    const values: unknown[] = [];
    const reader = new KeyReader(from);
    const target = keyTarget<Lookup>(from, async (lookups) => {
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

/** A key, or anything that has one, such as an entry. */
type Listed = string | { key: string };

interface Removal extends Job<string> {
  name: RawArgument;
}

export function wipe(store: RedisStore, options?: BulkOptions): Promise<MultiResult<string>> {
  return multiDelete(store, { match: "*" }, options);
}

export async function multiDelete(
  store: RedisStore,
  what: Source<Listed> | KeySelectors,
  options: BulkOptions & RedisExcludeOptions = {},
): Promise<MultiResult<string>> {
  if (areSelectors<KeySelectors>(what)) {
    checkOptions(options, ["exclude"]);
    const selection = new RedisSelection(what, options.exclude, { allowEmpty: false });
    return await Endpoint.run(store, options, async (end) => {
      await deleteFound(end, selection.pages(end));
      return end.operation.result();
    });
  }
  checkOptions(options);
  checkSource(what, "keys");
  return await Endpoint.run(store, options, (end) => deleteListed(end, what));
}

async function deleteListed(end: Endpoint, keys: Source<Listed>): Promise<MultiResult<string>> {
  const { store, operation } = end;
  const target = keyTarget<Removal>(end, async (removals) => {
    await unlink(end, removals);
    operation.applied += removals.length;
  });
  await schedule(operation, target, (add) =>
    add(keys, (listed) => {
      const key = listed instanceof Object && "key" in listed ? listed.key : listed;
      try {
        const name = fullName(store, key);
        return { key, name, bytes: name.length, keyBytes: 0 };
      } catch (reason) {
        operation.fail(key, reason);
      }
    }));
  return operation.result();
}

/**
 * Deletes keys by the server's names for them, and tells `report` each batch. Without it, those that
 * existed count as applied, which leaves out a key that SCAN gave twice.
 */
export async function deleteFound(
  end: Endpoint,
  pages: AsyncIterable<RawArgument[]>,
  report?: (keys: string[]) => void,
): Promise<void> {
  const { store, operation } = end;
  const target = keyTarget<Removal>(end, async (removals) => {
    const existed = await unlink(end, removals);
    if (report) report(removals.map(({ key }) => key));
    else operation.applied += existed;
  });
  await schedule(operation, target, async (add) => {
    for await (const page of pages) {
      await add(page, (found) => {
        const name = textIfExact(found);
        const alone = store.route(["UNLINK", name]) !== "shared";
        const key = text(name).slice(store.keyPrefix.length);
        return { key, name, bytes: found.length, keyBytes: 0, alone };
      });
    }
  });
}

function unlink(end: Endpoint, removals: Removal[]): Promise<number> {
  const names = removals.map(({ name }) => name);
  return end.apply(names.length, () => end.store.send(["UNLINK", ...names])).then(Number);
}

/**
 * A target that sends a batch as one multi-key command where `canJoin` allows it, and otherwise, as
 * always on a cluster or sharded proxy, as a command for each key.
 */
function keyTarget<J extends Job<string>>(
  { store, operation }: Endpoint,
  send: (jobs: J[]) => Promise<void>,
  canJoin: (job: J) => boolean = () => true,
): Target<J> {
  let isSharded = store.isCluster;
  return {
    limits: { count: 1000, bytes: PART_BYTES, keyBytes: Infinity },
    async send(jobs) {
      const groups = !isSharded && jobs.every(canJoin) ? [jobs] : jobs.map((job) => [job]);
      const [turnedDown] = await allOnceSettled(
        groups.map((group) =>
          send(group).catch((reason) => {
            if (kindOf(reason) === "cross-slot") isSharded = true;
            else if (!isAboutKeys(reason)) throw reason;
            if (group.length > 1) return { jobs: group, reason };
            operation.fail(group[0].key, reason);
          })
        ),
      );
      return turnedDown;
    },
  };
}

/** The name that the server knows a caller's key by. */
function fullName(store: RedisStore, key: string): string {
  if (typeof key !== "string") throw new TypeError(`A key must be a string, not ${typeof key}`);
  return store.keyPrefix + wellFormed(key);
}

function wellFormed(text: string): string {
  if (!text.isWellFormed()) throw new TypeError("UTF-8 cannot carry half a surrogate pair");
  return text;
}
