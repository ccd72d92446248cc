import { IN_FULL } from "./terminal.ts";

const ON_ONE_LINE = { breakLength: Infinity, compact: true };
const THE_START = { depth: 3, iterableLimit: 20 };

/** Values are cut to fit a terminal. A pipe gets them whole, so that grep finds what is in them. */
export function cutsValues(): boolean {
  return Deno.stdout.isTerminal();
}

export function inspectOnOneLine(value: unknown, isCut: boolean): string {
  return Deno.inspect(value, { ...ON_ONE_LINE, ...isCut ? THE_START : IN_FULL });
}
