// Lua cannot read V8's bytes, so arithmetic on anything but a KvU64 is done here: read, calculate,
// and commit the result if the entries are still the same.
import { Encoding, onlyKey, type StoredValue } from "../../../database/codec/stored.ts";
import { calculate } from "../../../database/arithmetic.ts";
import type { Commit, CommitOutcome, Mutation } from "../../../database/backend.ts";
import type { BatchReader } from "../read/reader.ts";
import type { Writer } from "./writer.ts";

export function isPlainSum(mutation: Mutation): boolean {
  const { type } = mutation;
  return (type === "sum" || type === "min" || type === "max") &&
    mutation.value.encoding !== Encoding.u64;
}

export async function commitPlainSums(
  reader: BatchReader,
  writer: Writer,
  commit: Commit,
): Promise<CommitOutcome> {
  const keys = [...new Set(commit.mutations.filter(isPlainSum).map(({ key }) => key))];
  while (true) {
    const entries = await Promise.all(
      keys.map(async (key) => (await reader.read([onlyKey(key)]))[0].entries[0]),
    );
    const checks = commit.checks.concat(
      keys.map((key, index) => ({ key, versionstamp: entries[index]?.versionstamp ?? null })),
    );
    let calculated: Commit = { checks, mutations: [], enqueues: [] };
    let mismatch: unknown;
    try {
      const values = new Map(keys.map((key, index) => [key, entries[index]]));
      calculated = { ...commit, checks, mutations: asSets(commit.mutations, values) };
    } catch (error) {
      // As in Deno, it is an error only if the checks hold.
      mismatch = error;
    }
    const outcome = await writer.commit(calculated);
    if (typeof outcome === "string") return mismatch ? Promise.reject(mismatch) : outcome;
    const failed = outcome.filter((index) => index < commit.checks.length);
    if (failed.length > 0) return failed;
  }
}

function asSets(mutations: Mutation[], values: Map<string, StoredValue | undefined>): Mutation[] {
  return mutations.map((mutation) => {
    const { type, key } = mutation;
    if (!values.has(key) || type === "set-stamped") return mutation;
    if (type === "set" || type === "delete") {
      values.set(key, type === "set" ? mutation.value : undefined);
      return mutation;
    }
    const value = calculate(type, values.get(key), mutation.value);
    values.set(key, value);
    return { type: "set", key, value };
  });
}
