import { pause } from "../core/timers.ts";
import { Problem } from "./problem.ts";
import type { Visit } from "./visit.ts";

/** How often a long read shows that it is going on. */
const PROGRESS_MS = 200;

export const HTML_TYPE = { "content-type": "text/html; charset=utf-8" };

/**
 * A response of what `write` yields, and then of what it returns. A failure before the first piece
 * rejects, so that it gets its status. The signal aborts when the visitor leaves.
 */
export async function stream(
  visit: Visit,
  write: (signal: AbortSignal) => AsyncGenerator<string | Uint8Array, string | void>,
  headers: HeadersInit = HTML_TYPE,
): Promise<Response> {
  const left = new AbortController();
  const pieces = write(left.signal);
  const first = await pieces.next();
  if (first.done) return new Response(first.value ?? "", { headers });

  const resources = visit.resources.move();
  const toBytes = (piece: string | Uint8Array) =>
    typeof piece === "string" ? new TextEncoder().encode(piece) : piece;
  const body = new ReadableStream<Uint8Array>({
    start: (controller) => controller.enqueue(toBytes(first.value)),
    async pull(controller) {
      const { done, value } = await pieces.next().catch((error) => {
        resources.dispose();
        // The server prints this, and a client's own error may hold a command's arguments.
        throw Problem.from(error);
      });
      if (left.signal.aborted) return;
      controller.enqueue(toBytes(value ?? ""));
      if (!done) return;
      resources.dispose();
      controller.close();
    },
    async cancel() {
      using _ = resources;
      left.abort();
      await pieces.return().catch(() => {});
    },
  });
  // The router drops the body of a HEAD request unread.
  if (visit.request.method !== "HEAD") return new Response(body, { headers });
  await body.cancel();
  return new Response(null, { headers });
}

/** Waits for `work` to settle, but no longer than a visitor should go without a sign of life. */
export async function endsSoon(work: Promise<unknown>): Promise<boolean> {
  const ended = new AbortController();
  work.finally(() => ended.abort()).catch(() => {});
  await pause(PROGRESS_MS, ended.signal);
  return ended.signal.aborted;
}
