// Workarounds for Deno 2.5. They go together, once that version is no longer supported.
import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { startTimer, stopTimer, type Timer, unrefTimer } from "../../core/timers.ts";

interface Reconnecting {
  status: string;
  reconnectTimeout?: ReturnType<typeof setTimeout> | null;
}

/** A timer that is cleared in the tick in which it is due still runs, and would revive a client. */
export function cancelReconnect(client: Reconnecting): void {
  clearTimeout(client.reconnectTimeout ?? undefined);
  client.reconnectTimeout = undefined;
}

/** iovalkey's timer gives itself away: it sets `reconnectTimeout` to null before `connect()`. */
export function isCancelledReconnect(client: Reconnecting): boolean {
  const cancelled = client.status === "end" && client.reconnectTimeout === null;
  cancelReconnect(client);
  return cancelled;
}

/** Sees that nothing of a socket is heard or left after it closes. */
export function silenceAfterClose(socket: Socket): Socket {
  // iovalkey sets its `connectTimeout` here. A late read would revive the socket's own timer.
  let timer: Timer | undefined;
  socket.setTimeout = (ms, onTimeout) => {
    stopTimer(timer);
    if (ms && onTimeout) unrefTimer(timer = startTimer(onTimeout, ms));
    return socket;
  };
  return socket.once("close", () => {
    stopTimer(timer);
    // A TLS handshake can still finish, which iovalkey would take for a new connection.
    socket.removeAllListeners("secureConnect");
  });
}

/** A socket that is destroyed while it connects is leaked. */
export function destroyOnceOpen(socket: Socket): void {
  socket.once(socket instanceof TLSSocket ? "secureConnect" : "connect", () => socket.destroy());
}

/** The lookup of a good host name now and then gives no address. */
export function isSpuriousLookupFailure(code: string): boolean {
  return code === "ERR_INVALID_IP_ADDRESS";
}

/** The certificate is verified during the first write, whose error says no more than UNKNOWN. */
export function explainTlsFailure(code: string): string | undefined {
  if (code !== "UNKNOWN") return;
  return "the TLS handshake failed, most likely on a certificate that is not trusted";
}
