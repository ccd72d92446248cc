// Calls that share a request each learn of its waits and retries.
import { monotonicNow } from "../timers.ts";
import { type ActiveCall, activeCalls, otel } from "./otel.ts";
import { forCalls } from "./tracer.ts";

const callsOf = new WeakMap<object, ActiveCall[]>();

/** Gives `request` back, with a note of the calls that it is made for. */
export function rememberCalls<Request extends object>(request: Request): Request {
  const calls = otel && activeCalls();
  if (calls?.length) callsOf.set(request, calls);
  return request;
}

export function forCallsOf<Result>(batch: { request: object }[], send: () => Result): Result {
  if (!otel) return send();
  const calls: ActiveCall[] = [];
  for (const { request } of batch) calls.push(...callsOf.get(request) ?? []);
  return forCalls(calls, send);
}

/** Adds the time that `wait` takes to the spans of the active calls. */
export function timeReplicaWait(wait: Promise<void> | undefined): Promise<void> | undefined {
  if (!otel || !wait) return wait;
  const [calls, startedAt] = [activeCalls(), monotonicNow()];
  return wait.finally(() => {
    for (const call of calls) call.waitedForReplicas(monotonicNow() - startedAt);
  });
}
