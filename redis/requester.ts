/** What `@upstash/redis` asks of its {@linkcode Requester}. */
export interface SdkRequest {
  /** The route, as segments. A lone command has none. */
  path?: string[];
  /** A command, or an array of them. */
  body?: unknown;
  /** Takes each event of a subscription. */
  onMessage?: (data: string) => void;
  /** Ends a subscription. */
  signal?: AbortSignal;
}

/** What `new Redis()` of `@upstash/redis` takes in place of a URL and token. */
export interface Requester {
  /** The `readYourWritesSyncToken` of an Upstash client. */
  upstashSyncToken?: string;
  /**
   * Sends a request for the SDK. A pipeline or transaction gives an array, which the SDK expects
   * though its type does not say so. A subscription stays pending until it ends. It rejects with
   * the errors of the client that it came from.
   */
  request<Result = unknown>(request: SdkRequest): Promise<{ result?: Result; error?: string }>;
}
