import type { RedisOptions } from "iovalkey";
import { monotonicNow, startTimer, stopTimer, unrefTimer } from "../../core/timers.ts";
import { unlessAborted } from "../../core/promises.ts";
import { ConnectionError } from "../errors.ts";

/** What a connection logs in with. */
export interface Credentials {
  /** Without it, the client's `username`, or else the server's default user. */
  username?: string;
  /** A password or a token. */
  password: string;
  /** When it stops being valid, as a Date or in milliseconds since 1970. */
  expiresAt?: Date | number;
}

/** The option for passwords that rotate. */
export interface CredentialsOptions {
  /**
   * Is asked for each new connection, and takes the place of `password`. If it gives `expiresAt`,
   * it is asked again when half of that time has passed, and the connection logs in again.
   */
  credentials?: () => Credentials | PromiseLike<Credentials>;
}

export interface Login {
  /** The arguments of AUTH. */
  auth: string[];
  /** When it expires, by `monotonicNow`. It may be Infinity. */
  expiresAt: number;
}

/** As seconds these are the years 2001 to 5138, and as milliseconds the early 1970s. */
const SECONDS = { least: 1e9, most: 1e11 };

/**
 * Asks the `credentials` of `options`, which gets `connectTimeout` to answer.
 *
 * @throws {ConnectionError} With nothing that the function gave or threw, since either may be secret.
 */
export async function askCredentials(
  { credentials, username, connectTimeout }: RedisOptions & CredentialsOptions,
  signal: AbortSignal,
): Promise<Login> {
  const { promise, resolve, reject } = Promise.withResolvers<Credentials>();
  const timer = startTimer(
    () => reject(failure(`gave no answer in ${connectTimeout} ms`)),
    Number(connectTimeout) || Infinity,
  );
  unrefTimer(timer);
  Promise.resolve().then(() => credentials!())
    .then(resolve, (thrown) => reject(failure(`failed${describeKind(thrown)}`)));
  const given = await unlessAborted(promise, signal).finally(() => stopTimer(timer));

  const user = given?.username || username;
  if (typeof given?.password !== "string" || !given.password || typeof (user ?? "") !== "string") {
    throw failure("must give { username?, password, expiresAt? }, with a password that is text");
  }
  return {
    auth: user ? [user, given.password] : [given.password],
    expiresAt: monotonicNow() + lifetimeOf(given),
  };
}

function lifetimeOf({ expiresAt }: Credentials): number {
  const time = expiresAt instanceof Date ? expiresAt.getTime() : expiresAt ?? Infinity;
  const now = Date.now();
  const isSeconds = time >= SECONDS.least && time < SECONDS.most && now > SECONDS.most;
  if (typeof time === "number" && !Number.isNaN(time) && !isSeconds) return time - now;
  throw failure("must give expiresAt as a Date, or as milliseconds since 1970");
}

function failure(problem: string): ConnectionError {
  return new ConnectionError(`The credentials function ${problem}.`);
}

function describeKind(thrown: unknown): string {
  const name = thrown instanceof Error ? thrown.name : "";
  return /^[A-Za-z]{1,40}(Error|Exception)$/.test(name) ? ` with ${name}` : "";
}
