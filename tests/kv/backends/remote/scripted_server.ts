import { openKv, type OpenKvOptions } from "@scope/kvkit/kv";
import { Clock } from "../../../../kv/backends/memory/clock.ts";
import { MemoryBackend } from "../../../../kv/backends/memory/memory_backend.ts";
import { connectHandler, kindOfRequest, type RequestKind } from "../../../../kv/serve/handler.ts";

export interface Recorded {
  kind: RequestKind;
  /** Its place among the requests of its kind, from 1. */
  number: number;
  path: string;
  headers: Headers;
  body: Uint8Array<ArrayBuffer>;
}

/** Answers in the server's place, unless it gives nothing. `serve` carries the request out. */
export type Script = (
  request: Recorded,
  serve: () => Promise<Response>,
) => Response | void | Promise<Response | void>;

export type ScriptedServer = ReturnType<typeof startScriptedServer>;

export function status(code: number, text = "", headers?: HeadersInit): Response {
  return new Response(text, { status: code, headers });
}

/** A KV Connect server that records each request, and whose answers a test can replace. */
export function startScriptedServer(token = "a-token-for-tests") {
  const backend = new MemoryBackend(new Clock({ runs: true }));
  const handler = connectHandler({ token, open: () => backend });
  const closing = new AbortController();
  const stopping = new AbortController();
  const handles = new AsyncDisposableStack();
  const http: Deno.HttpServer<Deno.NetAddr> = Deno.serve({
    hostname: "127.0.0.1",
    port: 0,
    signal: stopping.signal,
    onListen() {},
  }, async (request) => {
    const [{ url, method, headers }, kind] = [request, kindOfRequest(request)];
    const body = await request.bytes();
    const recorded = {
      kind,
      number: server.count(kind) + 1,
      path: new URL(url).pathname,
      headers,
      body,
    };
    server.requests.push(recorded);
    const serve = () => handler(new Request(url, { method, headers, body }));
    return await server.script?.(recorded, serve) ?? await serve();
  });
  const url = `http://127.0.0.1:${http.addr.port}`;
  const requests: Recorded[] = [];
  const server = {
    token,
    backend,
    port: http.addr.port,
    url,
    requests,
    script: undefined as Script | undefined,
    count: (kind: RequestKind): number => requests.filter((r) => r.kind === kind).length,
    /** An answer that comes only as the server closes. */
    hang: () =>
      new Promise<Response>((resolve) =>
        closing.signal.addEventListener("abort", () => resolve(status(400)))
      ),
    /** A handle that is closed with the server. */
    async open(options?: OpenKvOptions, at: string = url): Promise<Deno.Kv> {
      return handles.use(await openKv(at, { token, ...options }));
    },
    async [Symbol.asyncDispose]() {
      closing.abort();
      await handles.disposeAsync();
      await backend.close();
      stopping.abort();
      await http.finished;
    },
  };
  return server;
}
