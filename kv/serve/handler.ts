// Deno repeats a request after any 5xx, a commit included, so only reads and watches get one.
import { Buffer } from "node:buffer";
import { onlyKey } from "../database/codec/stored.ts";
import type { Backend } from "../database/backend.ts";
import { KvStoreError } from "../database/kv_store_error.ts";
import { VERSIONS } from "../backends/remote/metadata.ts";
import { readReply, watchFrame, writeReply } from "../backends/remote/replies.ts";
import { toCommit, toRanges, toWatchedKeys } from "../backends/remote/requests.ts";
import { startInterval, stopTimer, type Timer } from "../../core/timers.ts";

/** KV Connect has no way to dequeue. */
export type ServedBackend = Pick<Backend, "read" | "commit" | "watch">;
export type RequestKind = "open" | "snapshot_read" | "atomic_write" | "watch";

/** Twice the largest commit, which leaves room for its framing. */
const MAX_BODY_BYTES = 2 * 1024 * 1024;
/**
 * A query alone resolves to the very path that the client opened, whatever prefix a proxy strips from
 * it and whether or not it ends in a slash. Clients append "/watch" and the like to it.
 */
const ENDPOINT = "?kv-connect";
const DATA_PATH = /\/(snapshot_read|atomic_write|watch)$/;
const METADATA_LIFETIME_MS = 24 * 3600 * 1000;
/** Keeps proxies from closing a quiet watch, and finds a client that has gone. */
const PING_MS = 5000;

class TooLarge extends Error {}

export interface Service {
  token: string;
  open(): ServedBackend | Promise<ServedBackend>;
  /** Whether a failure of the back end may pass, so that a client should try again. */
  isOutage?(error: unknown): boolean;
  /** The health check fails once this is true. */
  isClosed?(): boolean;
}

export function kindOfRequest({ url, headers }: Request): RequestKind {
  // The header serves npm's client, which cuts the endpoint's last letter. A request with neither
  // is for a handler that is mounted at a path such as /watch.
  if (!headers.has("x-denokv-version") && !url.includes("kv-connect/")) return "open";
  // Some clients append to the endpoint's path, and not to its text.
  const found = DATA_PATH.exec(url) ?? DATA_PATH.exec(new URL(url).pathname);
  return found?.[1] as RequestKind ?? "open";
}

/** Answers KV Connect from the back end that `open` gives, at whatever path it is mounted. */
export function connectHandler(service: Service): (request: Request) => Promise<Response> {
  const { token, open, isOutage, isClosed } = service;
  const isAuthorized = bearerCheck(token);
  const databaseId = crypto.randomUUID();

  async function serve(
    kind: RequestKind,
    work: (backend: ServedBackend) => Promise<Response>,
  ): Promise<Response> {
    try {
      return await work(await open());
    } catch (error) {
      if (error instanceof KvStoreError && error.outcomeUnknown) return protobuf(writeReply());
      if (!isOutage?.(error)) throw error;
      // The header tells kvkit's client that a commit did not run, and may be sent again.
      const status = kind === "atomic_write" ? 400 : 503;
      return refusal(status, (error as Error).message, { "retry-after": "1" });
    }
  }

  async function answer(request: Request): Promise<Response> {
    const kind = kindOfRequest(request);
    const body = await readBody(request);
    if (kind === "open") return metadata(body, { databaseId, token });
    if (kind === "snapshot_read") {
      const ranges = toRanges(body);
      return serve(kind, async (backend) => protobuf(readReply(await backend.read(ranges))));
    }
    if (kind === "atomic_write") {
      const commit = toCommit(body);
      return serve(kind, async (backend) => protobuf(writeReply(await backend.commit(commit))));
    }
    const keys = toWatchedKeys(body);
    return serve(kind, async (backend) => {
      // A stream cannot say why it ends, so first check that the store can be read.
      await backend.read(keys.map(onlyKey));
      return watch(backend, keys);
    });
  }

  return async (request) => {
    if (isHealthCheck(request)) return isClosed?.() ? refusal(503, "closed") : new Response("ok");
    if (!isAuthorized(request)) return refusal(401, "The access token is not valid");
    if (request.method !== "POST") return refusal(405, "KV Connect takes only POST requests");
    try {
      return await answer(request);
    } catch (error) {
      return refusal(error instanceof TooLarge ? 413 : 400, (error as Error).message);
    }
  };
}

/** It asks nothing of the store, so that a caller without the token can cause no work there. */
function isHealthCheck({ method, url }: Request): boolean {
  return (method === "GET" || method === "HEAD") && new URL(url).pathname.endsWith("/health");
}

export function refusal(status: number, message: string, headers?: HeadersInit): Response {
  return new Response(message, { status, headers });
}

/** Compares digests, so that the time taken shows neither the token nor its length. */
function bearerCheck(token: string): (request: Request) => boolean {
  // Not an import, which every user of /kv would wait for.
  const { createHash, timingSafeEqual } = globalThis.process.getBuiltinModule("node:crypto");
  const digest = (text: string) => createHash("sha256").update(text).digest();
  const expected = digest(`Bearer ${token}`);
  return ({ headers }) => timingSafeEqual(digest(headers.get("authorization") ?? ""), expected);
}

async function readBody({ body, headers }: Request): Promise<Uint8Array> {
  const tooLarge = () => new TooLarge(`A request's body takes at most ${MAX_BODY_BYTES} bytes`);
  if (Number(headers.get("content-length")) > MAX_BODY_BYTES) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    if ((size += chunk.length) > MAX_BODY_BYTES) throw tooLarge();
    chunks.push(chunk);
  }
  const { buffer, byteOffset } = Buffer.concat(chunks);
  // Parts of a plain array cost less to make than parts of a Buffer.
  return new Uint8Array(buffer, byteOffset, size);
}

/** The first exchange, which tells a client where the data path is. */
function metadata(body: Uint8Array, identity: object): Response {
  let version: number | undefined;
  try {
    const { supportedVersions } = JSON.parse(new TextDecoder().decode(body));
    version = VERSIONS.find((version) => supportedVersions.includes(version));
  } catch {
    // A client of version 1 sends no body.
  }
  if (!version) return refusal(400, "This server speaks KV Connect versions 2 and 3");
  return Response.json({
    ...identity,
    version,
    endpoints: [{ url: ENDPOINT, consistency: "strong" }],
    expiresAt: new Date(Date.now() + METADATA_LIFETIME_MS).toISOString(),
  });
}

function watch(backend: ServedBackend, keys: string[]): Response {
  const gone = new AbortController();
  const states = backend.watch(keys, gone.signal);
  let pinger: Timer;
  const frames = new ReadableStream<Uint8Array>({
    start(controller) {
      pinger = startInterval(
        () => controller.desiredSize! > 0 && controller.enqueue(watchFrame()),
        PING_MS,
      );
    },
    async pull(controller) {
      // After a failure the client connects again, and is then told the cause.
      const state = await states.next().catch(() => undefined);
      if (gone.signal.aborted) return;
      if (state?.value) return controller.enqueue(watchFrame(state.value));
      stopTimer(pinger);
      controller.close();
    },
    async cancel() {
      stopTimer(pinger);
      gone.abort();
      await states.return();
    },
  });
  const headers = {
    "content-type": "application/octet-stream",
    // A proxy that buffers or compresses the stream would hold every frame back.
    "cache-control": "no-store, no-transform",
    "x-accel-buffering": "no",
  };
  return new Response(frames, { headers });
}

function protobuf(message: Uint8Array): Response {
  const headers = { "content-type": "application/x-protobuf" };
  return new Response(message as Uint8Array<ArrayBuffer>, { headers });
}
