// getEntry, setEntry, deleteEntry and listEntries, which take and give keys of any type.
import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions } from "../../core/bulk/types.ts";
import { isAboutKeys } from "../../core/failure.ts";
import {
  checkExpiresAt,
  resultOfSet,
  type SetEntryOptions,
  type SetEntryResult,
} from "../../core/set_entry.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { cutBetweenCharacters, text, textIfExact } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { importEntries } from "../export/import_entries.ts";
import { itemJson, readItem, toJson } from "../export/line.ts";
import { isKeyType, type KeyType, LENGTH_COMMANDS, toRows } from "../key.ts";
import { emitted } from "../pages.ts";
import { KeyReader, readWhole } from "../read/key_reader.ts";
import { askPart } from "../read/rows.ts";
import { RedisSelection } from "../selection.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import type {
  KeySelectors,
  RedisEntry,
  RedisExcludeOptions,
  RedisListOptions,
  RedisPreview,
  RedisText,
} from "../types.ts";
import { checkListing } from "./arguments.ts";

export async function getEntry(
  store: RedisStore,
  key: RedisText,
  options: BulkOptions = {},
): Promise<RedisEntry | null> {
  checkOptions(options);
  const name = readItem(key);
  return await new Operation<string>(options).run(async (operation) =>
    await readEntry(new KeyReader(await Endpoint.open(store, operation)), name) ?? null
  );
}

export async function setEntry(
  store: RedisStore,
  key: RedisText,
  content: string | Uint8Array | Pick<RedisEntry, "type" | "value" | "stream">,
  options: BulkOptions & SetEntryOptions = {},
): Promise<SetEntryResult> {
  checkOptions(options, ["expiresAt"]);
  return await traceWhole("setEntry", options, async (options) => {
    const { expiresAt, ...access } = options;
    checkExpiresAt(expiresAt);
    const name = readItem(key);
    const bytes = typeof content === "string"
      ? readItem(content)
      : content instanceof Uint8Array && textIfExact(content);

    const old = await Endpoint.run(store, access, (end) => readTypeAndExpiry(end, name));
    const result = resultOfSet(old, { expiresAt });
    if (bytes !== false) {
      if (old && old.type !== "string") {
        throw new TypeError(
          `The key is a ${old.type}, which a string would replace: give a whole entry, or delete it first`,
        );
      }
      await Endpoint.run(store, access, (end) => setString(end, name, bytes, result.expiresAt));
      return result;
    }
    // An import writes a key of any type and size so that it appears whole.
    const { type, value, stream } = content as RedisEntry;
    const line = JSON.stringify({ key, type, value, stream, expiresAt: result.expiresAt });
    const written = await importEntries(store, line, { ...access, overwrite: true });
    if (!written.ok) throw written.errors[0];
    if (written.count === 0) throw new Error("The key expired before it could be written");
    return result;
  }, store.client);
}

function setString(end: Endpoint, name: RawArgument, value: RawArgument, expiresAt?: number) {
  if (expiresAt === undefined) return end.write("SET", end.keyOf(name), value);
  // PSETEX, unlike SET with PX, has the value last, which is where Upstash takes bytes.
  return end.write("PSETEX", end.keyOf(name), `${Math.max(1, expiresAt - Date.now())}`, value);
}

export async function deleteEntry(
  store: RedisStore,
  key: RedisText,
  options: BulkOptions & { dryRun?: boolean } = {},
): Promise<boolean> {
  checkOptions(options, ["dryRun"]);
  const name = readItem(key);
  const reply = await Endpoint.run(
    store,
    options,
    (end) =>
      options.dryRun ? end.ask("EXISTS", end.keyOf(name)) : end.write("UNLINK", end.keyOf(name)),
  );
  return text(reply) === "1";
}

const KEYS_AT_ONCE = 100;

/** Gives nothing for a key that has gone since the scan. */
type Read = (name: RawArgument) => Promise<{ key: RedisText } | undefined> | { key: RedisText };

const READERS: Record<string, (from: Endpoint) => Read> = {
  none: () => (name) => ({ key: itemJson(name) }),
  start: (from) => (name) => readPreview(from, name),
  whole: (from) => readEntry.bind(null, new KeyReader(from)),
};

export function listEntries(
  store: RedisStore,
  selectors?: KeySelectors,
  options: RedisListOptions & RedisExcludeOptions = {},
): AsyncGenerator<{ key: RedisText }[], void> {
  checkListing(selectors, options);
  const { values = "whole" } = options;
  const selection = new RedisSelection(selectors, options.exclude);
  return Operation.stream<string, { key: RedisText }[]>(options, async function* (operation) {
    const from = await Endpoint.identified(store, operation);
    const read = READERS[values](from);
    let wanted = options.limit ?? Infinity;
    const pages = emitted<RawArgument[]>(operation, (emit) => selection.forEachPage(from, emit));
    for await (const names of pages) {
      // A small database comes in one page, and so in order.
      names.sort();
      while (names.length > 0) {
        const some = await Promise.all(names.splice(0, Math.min(wanted, KEYS_AT_ONCE)).map(read));
        const found = some.filter((entry) => entry !== undefined);
        if (found.length > 0) yield found;
        operation.noteRead(found.length);
        if ((wanted -= found.length) === 0) return;
      }
    }
  });
}

const PREVIEW_BYTES = 200;
const PREVIEW_ROWS = 5;

/** Nothing if the key does not exist, as for the next two functions. */
async function readEntry(reader: KeyReader, name: RawArgument): Promise<RedisEntry | undefined> {
  const key = await readWhole(reader, name);
  return key && toJson(key) as RedisEntry;
}

async function readTypeAndExpiry(from: Endpoint, name: RawArgument) {
  const key = from.keyOf(name);
  const [type, ttl] = (await Promise.all([from.ask("TYPE", key), from.ask("PTTL", key)])).map(text);
  if (type === "none") return undefined;
  return { type, expiresAt: Number(ttl) < 0 ? undefined : Date.now() + Number(ttl) };
}

async function readPreview(from: Endpoint, name: RawArgument): Promise<RedisPreview | undefined> {
  const found = await readTypeAndExpiry(from, name);
  if (!found) return undefined;
  const preview = { key: itemJson(name), ...found };
  if (!isKeyType(found.type)) return preview;
  try {
    return { ...preview, ...await readStart(from, from.keyOf(name), found.type) };
  } catch (error) {
    // Its type has just changed, or this user may not read it.
    if (isAboutKeys(error)) return preview;
    throw error;
  }
}

async function readStart(from: Endpoint, name: RawArgument, type: KeyType) {
  if (type === "string") {
    const start = await from.ask("GETRANGE", name, "0", `${PREVIEW_BYTES}`) as Uint8Array;
    return { value: itemJson(textIfExact(cutBetweenCharacters(start, PREVIEW_BYTES))) };
  }
  const [length, part] = await Promise.all([
    from.ask(LENGTH_COMMANDS[type], name).then((reply) => Number(text(reply))),
    type === "stream" ? { items: [] } : askPart({ from, key: name, type }, "0", PREVIEW_ROWS),
  ]);
  const rows = toRows(type, part.items as Uint8Array[]).slice(0, PREVIEW_ROWS);
  return { value: (toJson({ name, type, rows }) as RedisEntry).value, length };
}
