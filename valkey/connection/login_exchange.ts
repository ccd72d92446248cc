import type { Sendable } from "../commands/sendable.ts";
import { NEEDS_NO_PASSWORD } from "./handshake.ts";

/** The channels of a subscriber, by the command that subscribes to them. */
export type Channels = Record<"subscribe" | "psubscribe" | "ssubscribe", string[]>;

type Line = [name: string, args: string[]];

/** A login on an open connection. It counts as one command, whatever it writes. */
export interface LoginExchange {
  command: Sendable;
  lines: Line[];
}

const REFUSED = /^WRONGPASS|invalid (password|username)/i;

/**
 * A subscriber may not send AUTH. So it leaves its channels, logs in and subscribes again, all in
 * one write, which the server runs with no PUBLISH in between. The client sees none of the replies.
 * `onBroken` runs if it is in doubt which channels are left.
 *
 * Valkey 8 and Redis 7.2 send no reply at all to a refused AUTH while they have other output for
 * the connection. A subscriber or a monitor may have some at any time, so there the reply to the
 * next line tells. On any other connection, nothing must be in flight.
 */
export function loginExchange(
  auth: string[],
  mode: Channels | "monitor" | "plain",
  settle: (refusal?: Error) => void,
  onBroken: (error: Error) => void,
): LoginExchange {
  const subscribed = Object.entries(typeof mode === "object" ? mode : {})
    .filter(([, channels]) => channels.length > 0);
  const before = subscribed.map(([name]): Line => [name.replace("subscribe", "unsubscribe"), []]);
  // One SSUBSCRIBE takes the channels of only one slot.
  const after = subscribed.flatMap(([name, channels]): Line[] =>
    name === "ssubscribe" ? channels.map((one) => [name, [one]]) : [[name, channels]]
  );
  if (mode === "monitor") after.push(["ping", []]);
  let awaited = after.reduce((sum, [, channels]) => sum + (channels.length || 1), 0);

  let outcome: Error | "accepted" | undefined;
  const intercept: Sendable["intercept"] = (reply) => {
    const word = String(Array.isArray(reply) ? reply[0] : reply);
    if (reply instanceof Error) {
      const isHarmless = NEEDS_NO_PASSWORD.test(reply.message);
      if (mode !== "plain" && (outcome || !(isHarmless || REFUSED.test(reply.message)))) {
        onBroken(reply);
        return "taken";
      }
      // A server that does not know AUTH quotes its arguments.
      outcome = isHarmless ? "accepted" : new Error(reply.message.replace(/, with args .*/s, ""));
    } else if (word === "OK" || mode === "plain") outcome = "accepted";
    else if (/^([ps]?subscribe|PONG)$/.test(word)) {
      outcome ??= new Error("the server refused the credentials");
      awaited--;
    } else if (outcome || !/^[ps]?unsubscribe$/.test(word)) return;

    if (!outcome || awaited > 0) return "taken";
    settle(outcome === "accepted" ? undefined : outcome);
    return "last";
  };
  const ignore = () => {};
  const command = { name: "auth", args: [], promise: Promise.resolve(), intercept };
  return {
    command: { ...command, resolve: ignore, reject: ignore },
    lines: [...before, ["auth", auth], ...after],
  };
}
