// getEntry, setEntry and deleteEntry.
import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions } from "../../core/bulk/types.ts";
import {
  checkExpiresAt,
  resultOfSet,
  type SetEntryOptions,
  type SetEntryResult,
} from "../../core/set_entry.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { importEntries } from "../export/import_entries.ts";
import { readItem } from "../export/read_line.ts";
import { text, textIfExact } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { KeyReader } from "../read/key_reader.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import { readEntry, readTypeAndExpiry } from "./read_entry.ts";
import type { RedisEntry, RedisText } from "./types.ts";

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
    const run = <Result>(work: (end: Endpoint) => Promise<Result>) =>
      new Operation<string>(access).run((operation) => work(new Endpoint(store, operation)));
    const bytes = typeof content === "string"
      ? readItem(content)
      : content instanceof Uint8Array && textIfExact(content);

    const old = await run((end) => readTypeAndExpiry(end, name));
    const result = resultOfSet(old, { expiresAt });
    if (bytes !== false) {
      if (old && old.type !== "string") {
        throw new TypeError(
          `The key is a ${old.type}, which a string would replace: give a whole entry, or delete it first`,
        );
      }
      await run((end) => setString(end, name, bytes, result.expiresAt));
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
  return await new Operation<string>(options).run(async (operation) => {
    const end = new Endpoint(store, operation);
    const whole = end.keyOf(name);
    return text(await (options.dryRun ? end.ask("EXISTS", whole) : end.write("UNLINK", whole))) ===
      "1";
  });
}
