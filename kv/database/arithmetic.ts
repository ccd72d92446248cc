import { KvU64 } from "./codec/built_ins.ts";
import { Encoding, type StoredValue } from "./codec/stored.ts";
import { decodeValue, encodeValue } from "./codec/value.ts";
import type { Arithmetic } from "./backend.ts";

/** How the TypeErrors of arithmetic start, here and in Deno. */
export const WRONG_TYPE =
  /^(Failed to perform '|Cannot sum |unsupported value type|Some of the param)/;

export function notU64(type: Arithmetic, what = "value in the database"): TypeError {
  return new TypeError(`Failed to perform '${type}' mutation on a non-U64 ${what}`);
}

/** The value that a sum, min or max leaves. As in Deno, a sum also takes numbers and bigints. */
export function calculate(
  type: Arithmetic,
  old: StoredValue | undefined,
  operand: StoredValue,
): StoredValue {
  if (operand.encoding !== Encoding.u64) {
    if (type !== "sum") throw notU64(type, "operand");
    return plainSum(old, operand);
  }
  if (!old) return operand;
  if (old.encoding !== Encoding.u64) throw notU64(type);
  const [a, b] = [old, operand].map((stored) => (decodeValue(stored) as Deno.KvU64).value);
  if (type === "sum") return wrapped(a + b);
  return (type === "min" ? a < b : a > b) ? old : operand;
}

function plainSum(old: StoredValue | undefined, operand: StoredValue): StoredValue {
  const addend = decodeValue(operand);
  if (!typeName(addend)) throw new TypeError("Some of the parameters are not valid V8 values");
  if (!old) return operand;
  const current = decodeValue(old);
  if (!typeName(current)) throw new TypeError("unsupported value type");
  if (typeof current === typeof addend) return encodeValue(current as number + (addend as number));
  if (current instanceof KvU64 && typeof addend === "bigint") {
    if (addend === BigInt.asUintN(64, addend)) return wrapped(current.value + addend);
  }
  throw new TypeError(`Cannot sum ${typeName(current)} with ${typeName(addend)}`);
}

function wrapped(sum: bigint): StoredValue {
  return encodeValue(new KvU64(BigInt.asUintN(64, sum)));
}

function typeName(value: unknown): string | undefined {
  if (value instanceof KvU64) return "KvU64";
  return typeof value === "number" ? "Number" : typeof value === "bigint" ? "BigInt" : undefined;
}
