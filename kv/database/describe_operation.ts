import type { StoredValue } from "./codec/stored.ts";
import { decodeValue, deserialize } from "./codec/value.ts";
import type { Arithmetic, Enqueue } from "./backend.ts";

/** As in Deno, a value is read when it is added, and a bad key is found only by `commit`. */
export interface PendingMutation {
  type: "set" | "delete" | Arithmetic;
  key: Deno.KvKey;
  value?: StoredValue;
  expireIn?: number;
}

export type PendingEnqueue = Omit<Enqueue, "keysIfUndelivered"> & {
  keysIfUndelivered: Deno.KvKey[];
};

/** What `console.log` shows of an atomic operation: the calls that built it, as Deno shows them. */
export function describeOperation(
  checks: Deno.AtomicCheck[],
  mutations: PendingMutation[],
  enqueues: PendingEnqueue[],
): string {
  const lines = [
    ...checks.map((check) => call("check", [], check)),
    ...mutations.map(({ type, key, value, expireIn }) =>
      call(type, value ? [key, decodeValue(value)] : [key], { expireIn })
    ),
    ...enqueues.map(({ payload, delay, keysIfUndelivered, backoffSchedule }) =>
      call("enqueue", [deserialize(payload)], {
        delay: delay || undefined,
        keysIfUndelivered: keysIfUndelivered.length > 0 ? keysIfUndelivered : undefined,
        backoffSchedule,
      })
    ),
  ];
  return `AtomicOperation${lines.map((line) => `\n  ${line}`).join("") || " (empty)"}`;
}

function call(name: string, operands: unknown[], options: object): string {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const all = given.length > 0 ? [...operands, Object.fromEntries(given)] : operands;
  return `${name}(${all.map((one) => Deno.inspect(one, { breakLength: Infinity })).join(", ")})`;
}
