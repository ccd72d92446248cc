// Calls that share a request each learn of its waits and retries.
import { monotonicNow } from "../timers.ts";
import { otel } from "./otel.ts";
import { activeCalls, type Call, forCalls } from "./tracer.ts";

const callsOf = new WeakMap<object, Call[]>();

/** Gives `request` back, with a note of the calls that it is made for. */
export function rememberCalls<Request extends object>(request: Request): Request {
  const calls = otel && activeCalls();
  if (calls?.length) callsOf.set(request, calls);
  return request;
}

export function forCallsOf<Result>(batch: { request: object }[], send: () => Result): Result {
  if (!otel) return send();
  const calls: Call[] = [];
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
