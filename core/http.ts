// What the clients that speak HTTP both need to know about Deno's fetch.

/** Deno tells a failure to resolve, connect or shake hands from a later one only in its message. */
export const NEVER_CONNECTED = "client error (Connect)";
const HEADER_WORD = /^[\x21-\x7e]+$/;
/** Shorter text is no credential, and masking it would garble ordinary words. */
const SHORTEST_SECRET = 6;

const utf8 = new TextEncoder();

/** Whether `text` can be sent as one word of a header. */
export function isHeaderWord(text: unknown): text is string {
  return typeof text === "string" && HEADER_WORD.test(text);
}

export function redacted(text: string, token: string): string {
  return token.length < SHORTEST_SECRET ? text : text.replaceAll(token, "[token]");
}

/**
 * When a reused connection closes before the reply, Deno's fetch sends a string or byte body again
 * by itself, though the server may have run it. A stream can go only once. This gives the fields of
 * a request with such a body, which the fetch standard refuses without `duplex`.
 */
export function singleUseBody(
  body: string | Uint8Array,
): { body: ReadableStream<Uint8Array>; duplex: "half" } {
  const stream = new ReadableStream({
    start(controller) {
      controller.enqueue(typeof body === "string" ? utf8.encode(body) : body);
      controller.close();
    },
  });
  // A custom fetch can then read any JSON body with String(init.body).
  stream.toString = () => String(body);
  return { body: stream, duplex: "half" };
}
