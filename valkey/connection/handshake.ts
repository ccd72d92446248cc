import { backoff } from "../../core/retry.ts";
import { pause } from "../../core/timers.ts";

export const NEEDS_NO_PASSWORD = /no password is set|without any password configured/;
const INFO_UNAVAILABLE = /^NOPERM|unknown command/;

export interface Handshake {
  /** Writes one command ahead of all that wait. */
  ask(name: string, args: (string | number)[]): Promise<string>;
  auth?: string | string[];
  database: number;
  /** Whether to wait until the server has loaded its data. */
  checksReady?: boolean;
  maxLoadingRetryTime?: number;
  signal: AbortSignal;
}

/**
 * Logs in, selects the database and gives the server's INFO. It stands in for iovalkey's handshake,
 * which carries on in database 0 after a refusal, prints warnings, and cannot be cancelled.
 */
export async function handshake(
  { ask, auth, database, checksReady, maxLoadingRetryTime, signal }: Handshake,
): Promise<Record<string, string>> {
  const askInfo = () => ask("info", []).catch(tolerate(INFO_UNAVAILABLE)).then(parseInfo);
  const steps = [
    auth && ask("auth", [auth].flat()).catch(tolerate(NEEDS_NO_PASSWORD)),
    database && ask("select", [database]).catch((cause) => {
      throw new Error(`database ${database} was refused: ${cause.message}`, { cause });
    }),
    checksReady ? askInfo() : {},
  ] as const;
  // The first failure in the order sent is the cause of those after it.
  for (const step of await Promise.allSettled(steps)) {
    if (step.status === "rejected") throw step.reason;
  }
  let info: Record<string, string> = await steps[2];
  for (let attempt = 1; info.loading === "1"; attempt++) {
    await pause(Math.min(backoff(attempt), maxLoadingRetryTime || Infinity), signal);
    signal.throwIfAborted();
    info = await askInfo();
  }
  return info;
}

function tolerate(harmless: RegExp): (error: Error) => string {
  return (error) => {
    if (!harmless.test(error.message)) throw error;
    return "";
  };
}

export function parseInfo(text: string): Record<string, string> {
  return Object.fromEntries(
    Array.from(String(text).matchAll(/^(\w+):(.*)/gm), ([, name, value]) => [name, value]),
  );
}
