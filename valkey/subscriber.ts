import type { EventEmitter } from "node:events";
import type { Subscriber, SubscriberEvents } from "../redis/store.ts";
import { type AnyClient, close } from "./connection/supervisor.ts";
import { ownConnection } from "./iterators/own_connection.ts";

/** One connection beside `client` for any number of channels. */
export function openSubscriber(client: AnyClient, events: SubscriberEvents): Subscriber {
  const connection = ownConnection(client);
  (connection as EventEmitter).on("message", events.onMessage).on("close", events.onLost);
  return {
    add(channel) {
      connection.subscribe(channel).then(() => events.onSubscribed(channel), ({ message }) => {
        // A channel that this user may not hear is no reason to give up the others.
        if (!/^NOPERM/.test(message)) events.onLost();
      });
    },
    delete: (channel) => void connection.unsubscribe(channel).catch(events.onLost),
    [Symbol.asyncDispose]: () => close(connection),
  };
}
