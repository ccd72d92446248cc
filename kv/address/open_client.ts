import { LONGEST_TIMER_MS } from "../../core/timers.ts";
import type { RedisBulk } from "../../redis/types.ts";
import type { Address } from "./parse_address.ts";

const UPSTASH_TOKEN_VARIABLE = "UPSTASH_REDIS_REST_TOKEN";

export interface ClientOptions {
  /** Upstash's token or Valkey's password, unless the address has one. */
  secret?: string;
  /** Seconds that the server may take to answer. */
  timeout?: number;
  /** Gives up opening. */
  signal?: AbortSignal;
  telemetry?: boolean;
}

/** A client of Valkey, a cluster or Upstash. Disposing waits for no reply. */
export interface OpenClient extends Disposable, AsyncDisposable {
  client: RedisBulk;
  /** The number of its database, on a server that has several. */
  db?: number;
}

/** Loads the one client that the address needs, and connects. */
export function openClient(address: Address, options: ClientOptions): Promise<OpenClient> {
  return (address.kind === "upstash" ? openUpstash : openValkey)(address, options);
}

async function openUpstash(address: Address, { secret, timeout, telemetry }: ClientOptions) {
  const token = address.token ?? secret ?? Deno.env.get(UPSTASH_TOKEN_VARIABLE)?.trim();
  if (!token) {
    throw new TypeError(
      `Upstash needs its REST token: set ${UPSTASH_TOKEN_VARIABLE}, pass the token option, or ` +
        "write upstash://:TOKEN@HOST",
    );
  }
  const { UpstashRedis } = await import("../../upstash/mod.ts");
  const auth = { type: "BEARER", token } as const;
  const client = new UpstashRedis({ baseURL: address.location, auth, timeout, telemetry });
  return { client, [Symbol.dispose]() {}, [Symbol.asyncDispose]: () => Promise.resolve() };
}

async function openValkey(address: Address, { secret, timeout, signal, telemetry }: ClientOptions) {
  const { connect } = await import("../../valkey/connect.ts");
  signal?.throwIfAborted();
  const ms = timeout && Math.min(timeout * 1000, LONGEST_TIMER_MS);
  const options = { connectTimeout: ms, socketTimeout: ms, password: secret, telemetry };
  const closing = new AbortController();
  const close = () => closing.abort();
  signal?.addEventListener("abort", close);
  try {
    const client = await connect(address.location, options, closing.signal);
    return {
      client,
      db: "db" in client.options ? client.options.db : undefined,
      [Symbol.dispose]: close,
      [Symbol.asyncDispose]() {
        close();
        return client[Symbol.asyncDispose]();
      },
    };
  } catch (error) {
    close();
    throw error;
  } finally {
    signal?.removeEventListener("abort", close);
  }
}
