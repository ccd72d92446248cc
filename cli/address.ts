import { resolve } from "node:path";
import { UsageError } from "./usage_error.ts";

export type Kind = "file" | "remote" | "valkey" | "upstash";

/** A store as named on the command line. */
export interface Address {
  kind: Kind;
  /** An absolute path, or the URL to connect to. */
  location: string;
  /** For messages: it holds no login. */
  name: string;
}

const KINDS: Record<string, Kind> = {
  "http:": "remote",
  "https:": "remote",
  "valkey:": "valkey",
  "valkeys:": "valkey",
  "redis:": "valkey",
  "rediss:": "valkey",
  "upstash:": "upstash",
};
const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

export function parseAddress(text: string): Address {
  if (text === "") throw new UsageError("A store's name is empty");
  if (!text.includes("://")) return { kind: "file", location: resolve(text), name: text };
  const url = URL.parse(text);
  const kind = url && KINDS[url.protocol];
  if (!url?.host || !kind) {
    throw new UsageError(
      "A store is a file path, an http(s) KV Connect URL, a valkey(s):// or redis(s):// URL, " +
        "or upstash://HOST",
    );
  }
  const name = `${url.protocol}//${url.host}${url.pathname.replace(/^\/$/, "")}`;
  if (kind !== "upstash") return { kind, location: url.href, name };
  // The token goes unencrypted only to a fixture on this machine.
  const scheme = LOOPBACK.includes(url.hostname) ? "http" : "https";
  return { kind, location: `${scheme}://${url.host}`, name };
}

export function isDenoKv({ kind }: Address): boolean {
  return kind === "file" || kind === "remote";
}
