/**
 * A server's URL that lacks a slash. Taken for a path, it would create a file, or be quoted in an
 * error with its password.
 */
const MISTYPED = /^\s*(kv\+)?(valkey|redis|upstash)s?:.*[/@]/i;

/** Whether `text` is meant as a URL, and not as a path. */
export function isUrl(text: string): boolean {
  return text.includes("://") || MISTYPED.test(text);
}
