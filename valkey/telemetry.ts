// Used only while telemetry is on, so that no command pays for it otherwise.
import type { EventEmitter } from "node:events";
import { operationName } from "../core/telemetry/otel.ts";
import { serverAttributes, Tracer, tracers } from "../core/telemetry/tracer.ts";
import type { Sendable } from "./commands/sendable.ts";
import type { ProcessOptions } from "./connection/keep_alive.ts";
import { type AnyClient, supervisorOf } from "./connection/supervisor.ts";

/** The option that both clients add for OpenTelemetry. */
export interface TelemetryOptions {
  /**
   * False keeps this client out of traces and metrics while Deno's OpenTelemetry is on.
   * @default {true}
   */
  telemetry?: boolean;
}

interface Sender {
  sendCommand(command: Sendable, ...route: unknown[]): unknown;
}

/** What a cluster sends to its nodes by itself. */
const ROUTING = new Set(["asking", "readonly", "quit"]);

let isMuted = false;

/** For what kvkit asks by itself through the app's client. `send` must not wait before it sends. */
export function withoutSpan<Reply>(send: () => Reply): Reply {
  isMuted = true;
  try {
    return send();
  } finally {
    isMuted = false;
  }
}

/** Makes each command of a new client a span, and counts its reconnects. */
export function instrument(client: AnyClient): void {
  const { redisOptions } = client.options as { redisOptions?: object };
  const settings = { ...redisOptions, ...client.options } as TelemetryOptions & ProcessOptions;
  // In a URL's query it is text.
  if (`${settings.telemetry}` === "false") return void tracers.set(client, null);
  tracers.set(client, tracerFor(client));
  countReconnects(client);
  // Only a client that kvkit opened for an address has this option, and no app can call that one.
  if (settings.keepsProcess) return;
  // A cluster asks whether it is ready before it takes any of the app's commands.
  traceCommands(
    client,
    ({ name }) => client.isCluster && client.status === "connect" && name === "cluster",
  );
}

/** For the client of a node, as `cluster` hands it to the app. */
export function instrumentNode(node: AnyClient, cluster: AnyClient): void {
  if (!tracers.get(cluster) || tracers.get(node)) return;
  tracers.set(node, tracerFor(node));
  traceCommands(node, ({ name, routed }) => routed || ROUTING.has(name));
}

function tracerFor(client: AnyClient): Tracer {
  const { address, database = 0 } = supervisorOf(client);
  // Sentinels, and several nodes, are no one server.
  const server = address.includes(" ") ? undefined : serverAttributes(address);
  return new Tracer("redis", `${database}`, server);
}

function traceCommands(client: AnyClient, isOwn: (command: Sendable) => boolean): void {
  const sender = client as unknown as Sender;
  const send = sender.sendCommand;
  sender.sendCommand = function (command, stream, node) {
    // A cluster sends a command again after it has waited, or has been redirected.
    if (!command.fromStore && !command.isSeen) {
      command.isSeen = true;
      const tracer = tracers.get(client);
      if (tracer && !isMuted && !isOwn(command)) trace(command, tracer);
    }
    return send.call(this, command, stream, node);
  };
}

/** A handler on the promise would keep a rejection from being reported as unhandled. */
function trace(command: Sendable, tracer: Tracer): void {
  const call = tracer.start(operationName(command.name));
  const { resolve, reject } = command;
  command.resolve = (reply) => {
    const promise = resolve.call(command, reply);
    call.end();
    return promise;
  };
  command.reject = (error) => {
    call.fail(error);
    reject.call(command, error);
  };
}

/** A cluster makes a new client each time that it connects to a node. */
function countReconnects(client: AnyClient): void {
  const seen = new Set<string>();
  const watch = (connection: EventEmitter) =>
    connection.on("ready", () => {
      const address = client.isCluster ? supervisorOf(connection).address : "";
      tracers.get(client)?.count("RECONNECT", seen.has(address) ? 1 : 0);
      seen.add(address);
    });
  if (client.isCluster) (client as EventEmitter).on("+node", watch);
  else watch(client);
}
