// What the opening of every kind of store shares.
import { Operation } from "../../core/bulk/operation.ts";
import { messageOf, withoutTally } from "../output/report.ts";
import type { Address } from "./address.ts";
import type { Access } from "./store.ts";

/** Runs `work` under the timeout and signal. Its failure names the store. */
export function opening<Result>(
  { name }: Address,
  { limits: { signal, timeout } }: Access,
  work: (operation: Operation<Deno.KvKey>) => Promise<Result>,
): Promise<Result> {
  return new Operation<Deno.KvKey>({ signal, timeout }).run(work).catch((cause) => {
    throw new Error(`${name}: ${messageOf(withoutTally(cause))}`, { cause });
  });
}

export function ownToken({ tokenVariable }: Access): string | undefined {
  return tokenVariable && Deno.env.get(tokenVariable)?.trim();
}

export function requiredToken(usualVariable: string, access: Access): string {
  const token = ownToken(access) || Deno.env.get(usualVariable)?.trim();
  if (token) return token;
  const names = [usualVariable, access.tokenVariable].filter(Boolean).join(" or ");
  throw new Error(`Set ${names} to the store's token`);
}
