import { once } from "node:events";
import { basename } from "node:path";
import { Option } from "commander";
import { toBase64 } from "../../core/base64.ts";
import { listDatabases, openBackup } from "../../kv/mod.ts";
import type { Site } from "../../ui/visit.ts";
import type { CommandDefinition, Session } from "../command.ts";
import { notEmpty, portNumber } from "../flags.ts";
import { print, printJson } from "../output/stdout.ts";
import { say } from "../output/terminal.ts";
import { type Address, parseAddress } from "../stores/address.ts";
import { openServer, openStore } from "../stores/open.ts";
import { guessKind, openReadOnly } from "../stores/read_only.ts";
import { UsageError } from "../usage_error.ts";

const USUAL_PORT = 4513;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

interface Flags {
  write?: boolean;
  backup?: string;
  host: string;
  port?: number;
}

export const uiCommand: CommandDefinition<Flags> = {
  usage: "ui <store>",
  about: "see, search and mend a Deno KV database and its queue in the browser",
  examples: [
    "./app.db",
    "valkey://localhost",
    "'valkey://localhost#shop' --write --backup shop.backup",
  ],
  options: [
    new Option("--write", "allow changes to entries and messages"),
    new Option("--backup <file>", "show the past that this backup holds").argParser(notEmpty),
    new Option("--host <address>", "listen here").argParser(notEmpty).default("127.0.0.1"),
    new Option("--port <port>", `0 takes any (default: ${USUAL_PORT}, if it is free)`)
      .argParser(portNumber),
  ],
  onlyReads: true,
  async run(session, { host, port, ...flags }, operand: string) {
    const address = parseAddress(operand);
    using opened = new DisposableStack();
    const stores = await openStores(address, flags, session, opened);
    const token = toBase64(crypto.getRandomValues(new Uint8Array(24)), { alphabet: "base64url" });
    const name = address.kind === "file" ? basename(address.name) : address.name;
    const { write: writable = false } = flags;
    const { siteHandler } = await import("../../ui/routes.ts");
    const handler = siteHandler({ ...stores, name, token, writable });

    const hostname = host.includes(":") ? `[${host.replace(/^\[|\]$/g, "")}]` : host;
    const isLocal = LOOPBACK.test(hostname);
    const server = listen(host, port, (request) =>
      // Another site can point a name of its own at this machine.
      isLocal && !LOOPBACK.test(URL.parse(request.url)?.hostname ?? "")
        ? new Response("Open the address that kvkit ui printed.\n", { status: 403 })
        : handler(request));
    const reachable = { "0.0.0.0": "127.0.0.1", "[::]": "[::1]" }[hostname] ?? hostname;
    const url = `http://${reachable}:${server.addr.port}/?token=${token}`;
    say(`Showing ${address.name}, ${writable ? "writable" : "read-only"}. Ctrl-C stops it. Open:`);
    await (session.json ? printJson({ ok: true, url }) : print([url]));
    if (!isLocal) say("Other machines can reach it, over a connection that is not encrypted.");

    const { signal } = session.limits;
    if (!signal.aborted) await once(signal, "abort");
    await server.stop();
    return true;
  },
};

type Stores = Pick<Site, "open" | "databases" | "backup">;

async function openStores(
  address: Address,
  { write, backup }: Pick<Flags, "write" | "backup">,
  session: Session,
  opened: DisposableStack,
): Promise<Stores> {
  const { kind, location, name, database } = address;
  if (kind !== "file" && kind !== "remote" && !database) {
    if (backup) throw new UsageError("A backup is of one database: name it with kv+ or #NAME");
    return await allDatabases(address, session, opened);
  }
  const kindOfFile = kind === "file" ? await guessKind(location) : undefined;
  if (kindOfFile && (write || backup)) {
    throw new UsageError(
      `${name} is not a live database, so it takes neither --write nor --backup`,
    );
  }
  if (kindOfFile === "backup") backup = location;
  // A wrong file should fail now, and not at the first visit.
  if (backup) (await openBackup(backup)).close();
  if (kindOfFile === "backup") return { backup };
  const kv = opened.use(await openReadOnly(address, session)) ??
    opened.use(await openStore(address, session)).kv;
  return { backup, open: () => Promise.resolve(kv) };
}

/** Each database is opened at its first visit, and none is ever made. */
async function allDatabases(
  address: Address,
  session: Session,
  opened: DisposableStack,
): Promise<Stores> {
  const { signal, timeout } = session.limits;
  const { client } = opened.use(await openServer(address, session));
  const handles = new Map<string | undefined, Promise<Deno.Kv>>();
  return {
    databases: () => listDatabases(client, { signal, timeout }),
    open(database) {
      const handle = handles.get(database) ?? openStore({ ...address, database }, session)
        .then((store) => opened.use(store).kv);
      handles.set(database, handle);
      handle.catch(() => handles.delete(database));
      return handle;
    },
  };
}

function listen(hostname: string, port: number | undefined, handler: Deno.ServeHandler) {
  const stopper = new AbortController();
  const serve = (port: number) => {
    const { addr, finished } = Deno.serve(
      { hostname, port, signal: stopper.signal, onListen() {} },
      handler,
    );
    return { addr, stop: () => (stopper.abort(), finished) };
  };
  try {
    return serve(port ?? USUAL_PORT);
  } catch (error) {
    if (port === undefined && error instanceof Deno.errors.AddrInUse) return serve(0);
    throw error;
  }
}
