// Looks at the checks and mutations that the function of `updateEach` adds to an entry's commit.
import { chunk } from "../../../core/chunk.ts";
import { calculate } from "../../database/arithmetic.ts";
import type { Arithmetic, Backend, Check, Mutation } from "../../database/backend.ts";
import type { StoredValue } from "../../database/codec/stored.ts";
import { MAX_CHECKS } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import { lookUp } from "../read/get_many.ts";
import { type EntryUpdate, toCommit } from "./entry_update.ts";

export function checkFailed(): Error {
  return new Error("The entry was not changed, because a check that the function gave fails");
}

/** Those of the changes' checks that fail now. */
export async function failingChecks(
  store: Backend,
  operation: KvOperation,
  changes: EntryUpdate[],
): Promise<Set<Check>> {
  const failing = new Set<Check>();
  for (const checks of chunk(changes.flatMap(({ checks }) => checks), MAX_CHECKS)) {
    const found = await lookUp(store, operation, checks.map(({ key }) => key));
    checks.forEach((check, index) => {
      if (check.versionstamp !== (found[index]?.versionstamp ?? null)) failing.add(check);
    });
  }
  return failing;
}

/** Whether asking the function again has led to a check that failed before. */
export function failsAgain({ failedChecks }: EntryUpdate, failed: Check[]): boolean {
  return failed.some(({ key, versionstamp }) =>
    failedChecks.some((earlier) => earlier.key === key && earlier.versionstamp === versionstamp)
  );
}

/**
 * Fails each change whose sum, min or max would meet a value of another type. Deno's own store
 * rejects such a commit, and yet keeps the mutations that came before that one.
 */
export async function withoutWrongTypes(
  store: Backend,
  operation: KvOperation,
  changes: EntryUpdate[],
): Promise<EntryUpdate[]> {
  const operands = changes.flatMap(({ mutations }) => mutations.filter(isArithmetic));
  if (operands.length === 0) return changes;
  const keys = [...new Set(operands.map(({ key }) => key))];
  const found = await lookUp(store, operation, keys);
  const stored = new Map(keys.map((key, index) => [key, found[index]]));
  return changes.filter((change) => {
    const own = new Map<string, StoredValue | undefined>();
    try {
      for (const mutation of toCommit([change]).mutations) {
        const { key } = mutation;
        if (!isArithmetic(mutation)) {
          own.set(key, mutation.type === "delete" ? undefined : mutation.value);
        } else calculate(mutation.type, (own.has(key) ? own : stored).get(key), mutation.value);
      }
      return true;
    } catch (reason) {
      operation.fail(change.key, reason);
    }
  });
}

function isArithmetic(mutation: Mutation): mutation is Extract<Mutation, { type: Arithmetic }> {
  return mutation.type === "sum" || mutation.type === "min" || mutation.type === "max";
}
