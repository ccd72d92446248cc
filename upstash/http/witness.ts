import { operationName } from "../../core/telemetry/otel.ts";
import { invalidRequest, UpstashRedisError } from "../upstash_redis_error.ts";
import { type Exchange, isInDoubt } from "./exchange.ts";

/** Makes attempt number `attempt` inside the user's `witness`, which learns no key or value. */
export async function witnessed<Result>(
  exchange: Exchange,
  attempt: number,
  post: () => Promise<Result>,
): Promise<Result> {
  const { request, settings } = exchange;
  const operation = operationName(request.operation);
  const attributes = {
    "db.system.name": "redis",
    "db.operation.name": operation,
    "db.operation.batch.size": request.count ?? 1,
    "server.address": settings.host,
    "http.request.resend_count": attempt - 1,
  };
  // Whatever the witness does, the request goes once and its own outcome is what counts.
  let outcome: Promise<Result> | undefined;
  const send = () => outcome ??= post();
  try {
    await settings.witness!({ name: `upstash.${operation}`, attributes }, async () => {
      await send().catch(({ code, status }: UpstashRedisError) => {
        const outcomeUnknown = isInDoubt(exchange);
        throw new UpstashRedisError(code, `${operation}: ${code}`, { status, outcomeUnknown });
      });
    });
  } catch (cause) {
    outcome ??= Promise.reject(invalidRequest("witness threw before sending", { cause }));
  }
  return await send();
}
