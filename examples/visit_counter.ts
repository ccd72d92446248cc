// A Deno Deploy function that counts visits, and allows each address ten a minute.
// Set UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN, then:
//   deno run --allow-net --allow-env examples/visit_counter.ts
import { Ratelimit } from "@upstash/ratelimit";
import { UpstashRedis, UpstashRedisError } from "@scope/kvkit/upstash";

export function visitCounter(redis: UpstashRedis): Deno.ServeHandler<Deno.NetAddr> {
  const ratelimit = new Ratelimit({
    redis,
    limiter: Ratelimit.tokenBucket(10, "1 m", 10),
    // The client has its own timeout. The limiter's would let requests pass uncounted.
    timeout: 0,
  });

  return async (request, { remoteAddr }) => {
    if (new URL(request.url).pathname !== "/") return new Response("Not found", { status: 404 });
    try {
      const { success, reset } = await ratelimit.limit(remoteAddr.hostname);
      if (success) return Response.json({ visits: await redis.incr("visits") });
      const seconds = Math.max(1, Math.ceil((reset - Date.now()) / 1000));
      return new Response("Too many requests", {
        status: 429,
        headers: { "retry-after": String(seconds) },
      });
    } catch (error) {
      if (!(error instanceof UpstashRedisError)) throw error;
      console.error(error.code, error.message);
      return new Response("The counter is unavailable", { status: 503 });
    }
  };
}

if (import.meta.main) Deno.serve(visitCounter(UpstashRedis.fromEnv()));
