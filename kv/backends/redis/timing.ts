/** In milliseconds. Tests shorten these before they open a store; nothing else changes them. */
export const timing = {
  /** How long a message stays with a worker that has gone silent. */
  lease: 15_000,
  /** How often watches and listeners look for what pub/sub may have missed. Upstash bills each look. */
  poll: { valkey: 1000, upstash: 15_000 },
};

/**
 * How many milliseconds the server's clock is ahead of ours, or behind if negative. A difference
 * that the round trip could explain counts as none. Call it as soon as the reply with `serverTime`
 * arrives.
 */
export function clockAhead(serverTime: number, askedAt: number): number {
  return Math.max(serverTime - Date.now(), Math.min(0, serverTime - askedAt));
}
