// A network that can be parted. Each server is reached through a gate, and connects to the others
// from a loopback address of its own, so a gate can tell who calls. That needs Linux.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";

/** Whoever calls a gate from this process. */
export const APP = { port: 0 };

interface Party {
  /** The port of its gate. */
  port: number;
}

export class Network implements AsyncDisposable {
  /** For a client that no partition affects: from each gate to its server. */
  readonly bypass: Record<string, { host: string; port: number }> = {};
  readonly #gates: Server[] = [];
  readonly #portsByHost = new Map<string, number>();
  readonly #relays = new Set<{ pair: string; sockets: Socket[] }>();
  readonly #cuts = new Set<string>();

  /** `config` makes a server announce the gate in the place of its own port. */
  async addGate(isSentinel: boolean) {
    const host = `127.0.0.${this.#gates.length + 2}`;
    let target = 0;
    const gate = createServer((caller) => target ? this.#relay(caller, port, target) : end(caller));
    this.#gates.push(gate);
    await once(gate.listen(0, "127.0.0.1"), "listening");
    const { port } = gate.address() as AddressInfo;
    this.#portsByHost.set(host, port);
    const announce = isSentinel
      ? ["sentinel announce-ip 127.0.0.1", `sentinel announce-port ${port}`]
      : [`replica-announce-port ${port}`];
    return {
      port,
      config: [`bind-source-addr ${host}`, ...announce],
      leadTo: (serverPort: number) => {
        target = serverPort;
        this.bypass[`127.0.0.1:${port}`] = { host: "127.0.0.1", port: serverPort };
      },
    };
  }

  /** Nothing passes between the two sides, and neither is told. */
  part(side: Party[], other: Party[]): void {
    for (const a of side) for (const b of other) this.#cuts.add(pairOf(a.port, b.port));
  }

  /** The connections that have lost bytes are closed. */
  heal(): void {
    for (const { pair, sockets } of this.#relays) if (this.#cuts.has(pair)) sockets.forEach(end);
    this.#cuts.clear();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const gate of this.#gates) gate.close();
    const open = [...this.#relays].flatMap(({ sockets }) => sockets).filter(({ closed }) =>
      !closed
    );
    await Promise.all(
      open.map((socket) => new Promise((closed) => end(socket.once("close", closed)))),
    );
  }

  #relay(caller: Socket, port: number, target: number): void {
    const pair = pairOf(this.#portsByHost.get(caller.remoteAddress!) ?? APP.port, port);
    const sockets = [caller, connect(target, "127.0.0.1")];
    const relay = { pair, sockets };
    this.#relays.add(relay);
    sockets.forEach((from, at) => {
      const to = sockets[1 - at];
      from.setNoDelay().on("error", () => {});
      from.on("data", (chunk) => !this.#cuts.has(pair) && to.writable && to.write(chunk));
      from.on("close", () => {
        if (!this.#cuts.has(pair)) to.destroySoon();
        if (to.closed) this.#relays.delete(relay);
      });
    });
  }
}

function pairOf(a: number, b: number): string {
  return [a, b].sort().join();
}

function end(socket: Socket): void {
  socket.destroy();
}
