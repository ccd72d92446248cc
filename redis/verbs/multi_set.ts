import { checkExpiry, checkOptions, checkSource, toEntry } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { Job } from "../../core/bulk/batch.ts";
import { schedule } from "../../core/bulk/scheduler.ts";
import type { EntryInput, MultiResult, Source } from "../../core/bulk/types.ts";
import { PART_BYTES } from "../key/key.ts";
import { fullName, keyTarget, wellFormed } from "./key_target.ts";
import { refusal } from "../../core/failure.ts";
import { apply } from "../outcome.ts";
import type { RawArgument, RawCommand, RedisStore } from "../store.ts";
import type { RedisBulkValue, RedisMultiSetOptions } from "../types.ts";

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
  return await new Operation<string>(options).run(async (operation) => {
    const target = keyTarget<Write>(store, operation, async (writes) => {
      await apply(store, operation, toCommand(writes), writes.length);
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
  const write = {
    key,
    id,
    value,
    expireIn: checkExpiry(expireIn),
    bytes,
    keyBytes: 0,
    alone: false,
  };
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
