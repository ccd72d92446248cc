// Deno 2.5 still runs a timer that is cleared in the tick in which it is due, so iovalkey's
// reconnect could revive a closed client. That timer gives itself away: it sets `reconnectTimeout`
// to null just before it calls `connect()`.

interface Reconnecting {
  status: string;
  reconnectTimeout?: ReturnType<typeof setTimeout> | null;
}

export function cancelReconnect(client: Reconnecting): void {
  clearTimeout(client.reconnectTimeout ?? undefined);
  client.reconnectTimeout = undefined;
}

/** True if this call of `connect()` comes from a timer that was cancelled. */
export function isCancelledReconnect(client: Reconnecting): boolean {
  const cancelled = client.status === "end" && client.reconnectTimeout === null;
  cancelReconnect(client);
  return cancelled;
}
