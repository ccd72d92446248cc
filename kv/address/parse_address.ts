import { checkName, type OpenKvOptions, settingsOf } from "../database/settings.ts";
import { connectUrl } from "./connect.ts";

/** A store as one string names it. */
export interface Address {
  kind: "file" | "remote" | "valkey" | "upstash";
  /** A path, or the URL to connect to. */
  location: string;
  /** For messages: it holds no login. */
  name: string;
  /** The name after "#" of a Deno KV database on a server. */
  database?: string;
  durability?: OpenKvOptions["durability"];
  /** Upstash's, if the address has it in the place of a password. */
  token?: string;
}

const SERVER_SCHEME = /^(kv\+)?(valkeys?|rediss?|upstash):$/;
const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

/**
 * A server's URL that lacks a slash. Taken for a path, it would create a file, or be quoted in an
 * error with its password.
 */
const MISTYPED = /^\s*(kv\+)?(valkey|redis|upstash)s?:.*[/@]/i;

/** Whether `text` is meant as a URL, and not as a path. */
export function isUrl(text: string): boolean {
  return text.includes("://") || MISTYPED.test(text);
}

/** @throws {TypeError} For a URL that names no store. The message never quotes it. */
export function parseAddress(text: string): Address {
  if (!isUrl(text)) return { kind: "file", location: text, name: text };
  const url = URL.parse(text);
  if (url?.protocol === "http:" || url?.protocol === "https:") {
    return { kind: "remote", location: connectUrl(url), name: nameOf(url) };
  }
  if (url?.host && SERVER_SCHEME.test(url.protocol)) return serverAddress(url);
  throw new TypeError(
    "A store is a file path, an http(s) KV Connect URL, a valkey(s):// or redis(s):// URL, " +
      "upstash://HOST, or a server's URL after kv+, as in kv+valkey://HOST",
  );
}

function serverAddress(url: URL): Address {
  const { searchParams, hostname, host } = url;
  const name = nameOf(url) + url.hash;
  const database = url.href.includes("#") ? databaseName(url.hash.slice(1)) : undefined;
  const [durability, ...more] = new Set(searchParams.getAll("durability")) as Set<never>;
  if (more.length > 0) throw new TypeError("The address gives durability twice");
  settingsOf({ durability });
  // The Valkey client takes any parameter as an option, and has no use for this one.
  if (searchParams.has("name")) {
    throw new TypeError("Name a database as #NAME, at the address's end");
  }
  searchParams.delete("durability");
  url.hash = "";
  if (!url.protocol.endsWith("upstash:")) {
    return { kind: "valkey", location: url.href.replace(/^kv\+/, ""), name, database, durability };
  }
  if (url.pathname.length > 1) {
    throw new TypeError("Upstash has no path: name a database as in kv+upstash://HOST#NAME");
  }
  if (searchParams.size > 0) throw new TypeError("Upstash takes no parameter but durability");
  const token = decode(url.password || url.username, "a token") || undefined;
  // The token goes unencrypted only to a fixture on this machine.
  const scheme = LOOPBACK.includes(hostname) ? "http" : "https";
  return { kind: "upstash", location: `${scheme}://${host}`, name, database, durability, token };
}

function databaseName(fragment: string): string {
  if (fragment === "") throw new TypeError("The database's name after # is empty");
  const name = decode(fragment, "a database's name");
  checkName(name);
  return name;
}

function decode(text: string, what: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new TypeError(`In ${what}, write % as %25`);
  }
}

function nameOf(url: URL): string {
  return `${url.protocol}//${url.host}${url.pathname.replace(/^\/$/, "")}`;
}
