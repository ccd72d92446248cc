import { checkFields, isPlainObject } from "../../core/arguments.ts";
import { otel } from "../../core/telemetry/otel.ts";
import { classOf } from "../../core/telemetry/tracer.ts";

/** Options of {@linkcode openKv}. One that a kind of store has no use for is accepted there. */
export interface OpenKvOptions {
  /**
   * Which of a Valkey or Upstash server's KV databases to open. With a path, it opens a file
   * beside that one: "shop" turns app.db into app.shop.db. A remote and Deno's default store hold
   * one database, and refuse another name.
   * @default {"default"}
   */
  name?: string;
  /** The access token of a remote or of Upstash, in place of the one in the environment. */
  token?: string;
  /**
   * With "safe", a commit on a server is acknowledged only once a failover cannot lose it, and a
   * server that keeps nothing is refused for writing. "none" is for caches and scratch servers.
   * @default {"safe"}
   */
  durability?: "safe" | "none";
  /**
   * How many messages a queue listener runs and holds at once.
   * @default {100}
   */
  queueConcurrency?: number;
  /**
   * Gets a queue handler's failure, and any fault that has no call to reject.
   * @default {console.error}
   */
  onError?: (error: unknown) => void;
  /**
   * False keeps this handle out of traces and metrics while Deno's OpenTelemetry is on.
   * @default {true}
   */
  telemetry?: boolean;
  /**
   * Names the collection of a key, or of a list's prefix, in traces and metrics. By default it is
   * the first part, if that is a short word and more parts follow. What it gives is exported.
   */
  collectionOf?: (key: Deno.KvKey) => string | undefined;
}

/** The options of `openKv`, checked, with their defaults. */
export type Settings = OpenKvOptions & Required<Omit<OpenKvOptions, "token" | "collectionOf">>;

export const DEFAULT_NAME = "default";

const OPTIONS = [
  "name",
  "token",
  "durability",
  "queueConcurrency",
  "onError",
  "telemetry",
  "collectionOf",
];
const LONGEST_NAME = 200;
/** As many as Deno's own store hands out. */
const QUEUE_CONCURRENCY = 100;

/** @throws {TypeError} For an option that is unknown or has a wrong value. */
export function settingsOf(options: OpenKvOptions = {}): Settings {
  if (!isPlainObject(options as unknown)) throw new TypeError("Options must be a plain object");
  checkFields(options, OPTIONS, "option");
  const {
    name = DEFAULT_NAME,
    token,
    durability = "safe",
    queueConcurrency = QUEUE_CONCURRENCY,
    onError = printError,
    telemetry = true,
    collectionOf,
  } = options;
  checkName(name);
  if (token !== undefined && (typeof token !== "string" || !/^[\x21-\x7e]+$/.test(token.trim()))) {
    throw new TypeError("token must be ASCII text without spaces");
  }
  if (durability !== "safe" && durability !== "none") {
    throw new TypeError('durability must be "safe" or "none"');
  }
  if (!Number.isSafeInteger(queueConcurrency) || queueConcurrency < 1) {
    throw new TypeError("queueConcurrency must be a whole number, 1 or more");
  }
  if (typeof onError !== "function") throw new TypeError("onError must be a function");
  if (typeof telemetry !== "boolean") throw new TypeError("telemetry must be true or false");
  if (collectionOf !== undefined && typeof collectionOf !== "function") {
    throw new TypeError("collectionOf must be a function");
  }
  return {
    name,
    token: token?.trim(),
    durability,
    queueConcurrency,
    onError: guarded(onError),
    telemetry,
    collectionOf,
  };
}

/** With telemetry on, Deno exports what the console prints, and an error's text may quote data. */
function printError(error: unknown): void {
  if (!otel) return console.error(error);
  console.error(`kvkit: ${classOf(error)}. Its text is on standard error, and is not exported.`);
  globalThis.process.stderr.write(`${Deno.inspect(error)}\n`);
}

/** An `onError` that throws must not leave a listener in mid-step. */
function guarded(onError: Settings["onError"]): Settings["onError"] {
  return (error) => {
    try {
      onError(error);
    } catch (thrown) {
      printError(thrown);
    }
  };
}

export function checkName(name: string): void {
  if (typeof name === "string" && name.isWellFormed() && name && name.length <= LONGEST_NAME) {
    return;
  }
  throw new TypeError(`A database's name is text of 1 to ${LONGEST_NAME} characters`);
}

/**
 * A #NAME in the client's URL must match the `name` option. Ignoring it would write to the wrong
 * database. Using it would hide what a program stored with kvkit 0.2, which ignored it and opened
 * the default database.
 */
export function checkUrlName(fragment: string | undefined, name: string): void {
  if (fragment === undefined) return;
  if (globalThis.process.getBuiltinModule("node:querystring").unescape(fragment) === name) return;
  throw new TypeError(
    "The client's URL ends in #NAME, but a client names no database. Pass that name as the name " +
      "option, or give the URL itself to openKv. Without #NAME it is the default one.",
  );
}
