/** One element of a command. Numbers and bigints reach Redis as their decimal text. */
export type Argument = string | number | bigint;

/** A command's name, then its arguments: `["SET", "greeting", "hello", "EX", 60]`. */
export type Command = readonly Argument[];

/** A reply as Redis gave it. An integer is a bigint only where a number would round it. */
export type Reply = string | number | bigint | null | Reply[];

/** The result of one command of a pipeline or transaction, or the server's reason for its failure. */
export type CommandResult<Result = Reply> =
  | { result: Result; error?: undefined }
  | { error: string; result?: undefined };

/** One item, or an array of them. */
export type OneOrMany<Item> = Item | readonly Item[];

/** Names and their values, such as the fields of a hash. */
export type Fields = Readonly<Record<string, Argument | undefined>>;

/** What a {@linkcode Witness} learns of a request. It holds no token, key or value. */
export interface RequestSpan {
  /** `upstash.` and the operation, such as `upstash.GET` or `upstash.PIPELINE`. */
  name: string;
  /** Attributes under their OpenTelemetry names. */
  attributes: Record<string, string | number>;
}

/**
 * Wraps each HTTP request, for tracing. `send` makes the request and resolves to nothing; on
 * failure it rejects with an error that has the code and status but not the server's text.
 */
export type Witness = (span: RequestSpan, send: () => Promise<void>) => unknown;

/** The options of `new UpstashRedis()`. */
export interface UpstashRedisOptions {
  /** The database's REST token. `prefix` is the word before it, `Bearer` by default. */
  auth: { type: "BEARER"; token: string; prefix?: string };
  /** The database's REST URL, such as `https://NAME.upstash.io`. */
  baseURL: string;
  /**
   * Seconds that a request may take, with its retries and the whole of its reply.
   * @default {10}
   */
  timeout?: number;
  /** Headers to add to every request. */
  headers?: HeadersInit;
  /** Called for each request, retries included, for headers that override `headers`. */
  headerProvider?: () => HeadersInit | undefined | Promise<HeadersInit | undefined>;
  /** Wraps each request, retries included, for tracing. */
  witness?: Witness;
  /**
   * False keeps this client out of traces and metrics while Deno's OpenTelemetry is on.
   * @default {true}
   */
  telemetry?: boolean;
  /**
   * Sends the requests.
   * @default {globalThis.fetch}
   */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /**
   * How often to repeat a failed request, where that cannot apply a write twice.
   * @default {3}
   */
  retries?: number;
  /**
   * Whether the calls of one tick share a request and keep their order.
   * @default {true}
   */
  autoPipeline?: boolean;
}
