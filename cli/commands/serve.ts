import { once } from "node:events";
import { Option } from "commander";
import { unlessAborted } from "../../core/promises.ts";
import { kvHandler } from "../../kv/mod.ts";
import type { CommandDefinition } from "../command.ts";
import { notEmpty, portNumber } from "../flags.ts";
import { printJson } from "../output/stdout.ts";
import { say } from "../output/terminal.ts";
import { parseKvAddress } from "../stores/address.ts";
import { LazyKv } from "../stores/open.ts";

/** How long requests in flight may take once the server has been told to stop. */
const GRACE_MS = 5000;

export const serveCommand: CommandDefinition<{ host: string; port: number }> = {
  usage: "serve <store>",
  about: "serve a Deno KV store, such as a file or a database on Valkey, to Deno.openKv(url), " +
    "which must bring the token in DENO_KV_ACCESS_TOKEN; GET /health needs none",
  examples: [
    "app.db",
    "valkey://localhost",
    "'valkey://localhost#shop' --host 0.0.0.0 --port 8000",
  ],
  options: [
    new Option("--host <address>", "listen here").argParser(notEmpty).default("127.0.0.1"),
    new Option("--port <port>", "0 takes any free one").argParser(portNumber).default(4512),
  ],
  async run({ json, limits }, { host, port }, operand: string) {
    const address = parseKvAddress(operand);
    const token = Deno.env.get("DENO_KV_ACCESS_TOKEN")?.trim();
    if (!token) throw new Error("Set DENO_KV_ACCESS_TOKEN to the token that clients must bring");

    using store = new LazyKv(address, { limits, ifMissing: "create" });
    const { handler, server } = await store.write(async () => {
      const isInMemory = operand === ":memory:";
      const handler = kvHandler(isInMemory ? operand : (await store.open()).kv, { token });
      return { handler, server: Deno.serve({ hostname: host, port, onListen() {} }, handler) };
    });
    const url = `http://${host.includes(":") ? `[${host}]` : host}:${server.addr.port}`;
    if (json) await printJson({ ok: true, url });
    else say(`Serving ${address.name} at ${url}`);

    if (!limits.signal.aborted) await once(limits.signal, "abort");
    // A watch never ends by itself, so the handler must close before the server can.
    const stopped = Promise.all([server.shutdown(), handler[Symbol.asyncDispose]()]);
    await unlessAborted(stopped, AbortSignal.timeout(GRACE_MS))
      .then(() => say("Stopped."), () => say("Stopped, with requests unanswered."));
    return true;
  },
};
