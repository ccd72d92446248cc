// The limits of Deno KV. Sizes are in bytes, of keys and values as the store encodes them.

export const MAX_KEY_BYTES = 2048;
export const MAX_VALUE_BYTES = 65_536;

/** Keys in one `getMany` or `watch`, and ranges in one read. */
export const MAX_READ_RANGES = 10;
/** Entries in one read, and so in one page of a list. */
export const MAX_READ_ENTRIES = 1000;

export const MAX_CHECKS = 100;
/** Mutations and enqueued messages in one commit. */
export const MAX_MUTATIONS = 1000;
export const MAX_COMMIT_BYTES = 819_200;
/** Some back ends take twice as much as Deno's own. */
export const LARGEST_KNOWN_COMMIT_BYTES = 1_638_400;
/** The keys of a commit's writes, together. */
export const MAX_COMMIT_KEY_BYTES = 81_920;

export const MAX_QUEUE_DELAY_MS = 30 * 24 * 3600 * 1000;
export const MAX_BACKOFF_STEPS = 5;
export const MAX_BACKOFF_MS = 3600 * 1000;
