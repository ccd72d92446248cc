import type { Buffer } from "node:buffer";
import dataHandlerModule from "iovalkey/built/DataHandler.js";
import { ReplyParser } from "../connection/reply_parser.ts";
import type { DataHandler, RedisInternals } from "./internals.ts";

const { prototype } = (dataHandlerModule as unknown as { default: { prototype: DataHandler } })
  .default;

/**
 * Reads the replies on the current socket of `client`, in place of iovalkey's parser. A plain
 * command is settled here. Errors, subscriptions and MONITOR are left to iovalkey's handler.
 */
export function readReplies(client: RedisInternals, afterChunk?: () => void): void {
  const { stream, commandQueue, condition, options } = client;
  // Its constructor would start the parser that this one replaces.
  const handler: DataHandler = Object.assign(Object.create(prototype), { redis: client });
  const isPlain = () => !condition.subscriber && client.status !== "monitoring";
  const isIntercepted = (reply: unknown) => {
    const verdict = commandQueue.peekFront()?.command.intercept?.(reply);
    if (verdict === "last") commandQueue.shift();
    return verdict !== undefined;
  };
  const parser = new ReplyParser({
    wantsText: () => commandQueue.peekFront()?.command.takes === "text" && isPlain(),
    onReply(reply) {
      const command = commandQueue.peekFront()?.command;
      // A line of MONITOR that came with its OK, before anyone has heard that it started.
      if (!command && options.monitor && client.status === "ready") return;
      if (command?.intercept && isIntercepted(reply)) return;
      if (!command?.takes || !isPlain()) return handler.returnReply(reply);
      commandQueue.shift();
      command.resolve(reply);
    },
    onErrorReply: (error) => isIntercepted(error) || handler.returnError(error),
    onGarbage: (error) => handler.returnFatalError(error),
  }, options.stringNumbers);

  const [theirs] = stream.listeners("data") as (() => void)[];
  stream.on("data", (chunk: Buffer) => {
    parser.feed(chunk);
    afterChunk?.();
  }).off("data", theirs);
}
