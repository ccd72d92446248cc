const FIRST_MS = 50;
const LONGEST_MS = 2000;

/**
 * Milliseconds to wait before retry number `attempt`, counted from 1. The wait doubles up to two
 * seconds, and half of it is random so that clients that failed together do not return together.
 */
export function backoff(attempt: number): number {
  const ceiling = Math.min(LONGEST_MS, FIRST_MS * 2 ** (attempt - 1));
  return Math.round(ceiling / 2 + Math.random() * ceiling / 2);
}

/** A tenth of {@linkcode backoff}, for a lock or a conflict, which passes sooner than an outage. */
export function shortBackoff(attempt: number): number {
  return backoff(attempt) / 10;
}
