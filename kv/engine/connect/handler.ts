// Deno repeats a request after any 5xx, a commit included, so nothing here answers with one.
import { Buffer } from "node:buffer";
import { onlyKey } from "../../codec/stored.ts";
import { type Backend, readInFull } from "../backend.ts";
import { KvStoreError } from "../kv_store_error.ts";
import { readReply, watchFrame, writeReply } from "./replies.ts";
import { toCommit, toRanges, toWatchedKeys } from "./requests.ts";

/** KV Connect has no way to dequeue. */
export type ServedBackend = Pick<Backend, "read" | "commit" | "watch">;
export type RequestKind = "open" | "snapshot_read" | "atomic_write" | "watch";

/** Twice the largest commit, which leaves room for its framing. */
const MAX_BODY_BYTES = 2 * 1024 * 1024;
const VERSIONS = [3, 2];
const DATA_PATH = /\/kv-connect\/(snapshot_read|atomic_write|watch)$/;
const METADATA_LIFETIME_MS = 24 * 3600 * 1000;
/** Keeps proxies from closing a quiet watch, and finds a client that has gone. */
const PING_MS = 5000;

class TooLarge extends Error {}

export function kindOfRequest(request: Request): RequestKind {
  return DATA_PATH.exec(new URL(request.url).pathname)?.[1] as RequestKind ?? "open";
}

/** Answers KV Connect from the back end that `open` gives, at whatever path it is mounted. */
export function connectHandler(
  token: string,
  open: () => ServedBackend | Promise<ServedBackend>,
): (request: Request) => Promise<Response> {
  const isAuthorized = bearerCheck(token);
  const databaseId = crypto.randomUUID();

  async function answer(request: Request): Promise<Response> {
    const kind = kindOfRequest(request);
    const body = await readBody(request);
    if (kind === "open") return metadata(request, body, { databaseId, token });
    if (kind === "snapshot_read") {
      const ranges = toRanges(body);
      return protobuf(readReply(await readInFull(await open(), ranges)));
    }
    if (kind === "atomic_write") {
      const commit = toCommit(body);
      return protobuf(writeReply(await (await open()).commit(commit)));
    }
    const keys = toWatchedKeys(body);
    const backend = await open();
    // A stream cannot say why it ends, so a store that cannot be read is found out first.
    await backend.read(keys.map(onlyKey));
    return watch(backend, keys);
  }

  return async (request) => {
    if (!isAuthorized(request)) return refusal(401, "The access token is not valid");
    if (request.method !== "POST") return refusal(405, "KV Connect takes only POST requests");
    try {
      return await answer(request);
    } catch (error) {
      if (error instanceof KvStoreError && error.outcomeUnknown) return protobuf(writeReply());
      return refusal(error instanceof TooLarge ? 413 : 400, (error as Error).message);
    }
  };
}

export function refusal(status: number, message: string): Response {
  return new Response(message, { status });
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
function metadata(request: Request, body: Uint8Array, identity: object): Response {
  let version: number | undefined;
  try {
    const { supportedVersions } = JSON.parse(new TextDecoder().decode(body));
    version = VERSIONS.find((version) => supportedVersions.includes(version));
  } catch {
    // A client of version 1 sends no body.
  }
  if (!version) return refusal(400, "This server speaks KV Connect versions 2 and 3");
  const folders = new URL(request.url).pathname.split("/").filter(Boolean);
  return Response.json({
    ...identity,
    version,
    endpoints: [{ url: `/${[...folders, "kv-connect"].join("/")}`, consistency: "strong" }],
    expiresAt: new Date(Date.now() + METADATA_LIFETIME_MS).toISOString(),
  });
}

function watch(backend: ServedBackend, keys: string[]): Response {
  const gone = new AbortController();
  const states = backend.watch(keys, gone.signal);
  let pinger: ReturnType<typeof setInterval>;
  const frames = new ReadableStream<Uint8Array>({
    start(controller) {
      pinger = setInterval(
        () => controller.desiredSize! > 0 && controller.enqueue(watchFrame()),
        PING_MS,
      );
    },
    async pull(controller) {
      // After a failure the client connects again, and is then told the cause.
      const state = await states.next().catch(() => undefined);
      if (gone.signal.aborted) return;
      if (state?.value) return controller.enqueue(watchFrame(state.value));
      clearInterval(pinger);
      controller.close();
    },
    async cancel() {
      clearInterval(pinger);
      gone.abort();
      await states.return();
    },
  });
  return new Response(frames, { headers: { "content-type": "application/octet-stream" } });
}

function protobuf(message: Uint8Array): Response {
  const headers = { "content-type": "application/x-protobuf" };
  return new Response(message as Uint8Array<ArrayBuffer>, { headers });
}
