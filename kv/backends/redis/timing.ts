/** In milliseconds. Tests shorten these before they open a store; nothing else changes them. */
export const timing = {
  /** How long a message stays with a worker that has gone silent. */
  lease: 15_000,
  /** How often watches and listeners look for what pub/sub may have missed. Upstash bills each look. */
  poll: { valkey: 1000, upstash: 15_000 },
};
