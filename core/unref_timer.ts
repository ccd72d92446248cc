import type { Timer } from "./timers.ts";

/**
 * Lets the process exit before `timer` fires. Where a timer is an object, as on Deno 2.9,
 * `Deno.unrefTimer(Number(timer))` does nothing.
 */
export function unrefTimer(timer: Timer | null | undefined): void {
  const handle = timer as number | { unref(): void } | null | undefined;
  if (typeof handle === "number") Deno.unrefTimer(handle);
  else handle?.unref();
}
