/**
 * How many milliseconds the server's clock is ahead of ours, or behind if negative. A difference
 * that the round trip could explain counts as none. Call it as soon as the reply with `serverTime`
 * arrives.
 */
export function clockAhead(serverTime: number, askedAt: number): number {
  return Math.max(serverTime - Date.now(), Math.min(0, serverTime - askedAt));
}
