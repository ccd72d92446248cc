import type { RedisOptions } from "iovalkey";
import { maxRetriesOf } from "../../connection/max_retries.ts";
import { explainTlsFailure, isSpuriousLookupFailure } from "../deno_2_5.ts";

/** System errors that a restart or a network hiccup explains. */
const PASSING = /^E(?!RR_|TIMEDOUT|PROTO|PERM|ACCES)[A-Z_]+$/;
/** Replies that fail a handshake, and that say nothing against this client. */
const OVERLOADED = /BUSY|LOADING|max number of clients|^Command timed out/;

interface CloseReason {
  /** A sentence with the address and the cause. */
  message: string;
  /** True if the server had stopped answering. */
  silent: boolean;
  /** True if the next attempt may well succeed, so that commands keep waiting. */
  passing: boolean;
  /** True if the login, the database or the certificate was refused. Waiting will not mend that. */
  refused: boolean;
}

/** Reads the first error of a connection that has closed, or that never opened. */
export function closeReason(
  address: string,
  wasOpen: boolean,
  cause: (Error & { code?: string }) | undefined,
  { tls, maxRetriesPerRequest }: RedisOptions,
): CloseReason {
  const code = cause?.code ?? "";
  const reason = (tls && !wasOpen && explainTlsFailure(code)) ||
    (cause?.message.replace(/\.$/, "") ?? "the connection was closed");
  const silent = code === "ETIMEDOUT";
  const waitsForEver = maxRetriesOf({ maxRetriesPerRequest }) === Infinity;
  const passing = wasOpen || !cause || PASSING.test(code) || isSpuriousLookupFailure(code);
  return {
    message: `${wasOpen ? "Lost the connection to" : "Cannot connect to"} ${address}: ${reason}.`,
    silent,
    passing: passing || (silent && waitsForEver),
    refused: !passing && !silent && !OVERLOADED.test(reason),
  };
}

/** How a server that wants TLS ends a plain connection: without a word, or with a TLS alert. */
export function looksLikeTls(
  cause: (Error & { code?: string }) | undefined,
  isAnswered: boolean,
): boolean {
  if (isAnswered) return Boolean(cause?.message.includes('got "\\u0015"'));
  return !cause || cause.code === "ECONNRESET" || cause.code === "EPIPE";
}
