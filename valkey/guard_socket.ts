import type { Socket } from "node:net";

/** Readies a new socket for iovalkey, so that nothing of it is heard or left after it closes. */
export function guardSocket(socket: Socket): Socket {
  // iovalkey sets its `connectTimeout` here. The socket's own timer is refreshed by every read, and
  // on Deno 2.5 a late read revives it after the close.
  let timer: ReturnType<typeof setTimeout> | undefined;
  socket.setTimeout = (ms, onTimeout) => {
    clearTimeout(timer);
    if (ms && onTimeout) timer = setTimeout(onTimeout, ms);
    return socket;
  };
  socket.once("close", () => {
    clearTimeout(timer);
    // Deno 2.5 can still finish a TLS handshake, which iovalkey would take for a new connection.
    socket.removeAllListeners("secureConnect");
  });
  // iovalkey listens for one error only, and a second would be uncaught.
  return socket.on("error", () => {});
}
