import type { Buffer } from "node:buffer";
import { slotOf } from "../../../redis/slot.ts";
import type { RawCommand, RawReply } from "../../../redis/store.ts";
import { isKnownCommand, keyIndexes } from "../../commands/command_table.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { type AnyClient, supervisorOf } from "../../connection/supervisor.ts";

/** Sends a command to a client, a cluster, or one node of a cluster. */
export type StoreSender = (command: RawCommand, to: AnyClient) => Promise<RawReply>;

/** What all the commands of one store share. */
interface StoreSettings {
  database?: number;
  timeoutMs?: number;
  /** Sees each error before the caller does. */
  classify?(error: Error): Error;
}

/** A sender that stays on the database that `client` is on, in the order of calls, at this moment. */
export function storeSender(
  client: AnyClient,
  { timeoutMs, classify }: Omit<StoreSettings, "database"> = {},
): StoreSender {
  const settings = { database: supervisorOf(client).database, timeoutMs, classify };
  return (words, to) => {
    const command = new StoreCommand(words, settings);
    to.sendCommand(command as never);
    return command.promise;
  };
}

/**
 * Stands in for iovalkey's `Command`, without the work that a store has no use for: arguments are
 * not spread, prefixed, checked or copied, and the reply is not converted.
 */
class StoreCommand implements Sendable {
  readonly fromStore = true;
  readonly takes = "bytes";
  readonly name: string;
  readonly args: Buffer[];
  readonly promise: Promise<RawReply>;
  readonly database?: number;
  readonly timeoutMs?: number;
  resolve!: (reply: unknown) => void;
  #reject!: (error: Error) => void;
  readonly #settings: StoreSettings;

  constructor(command: RawCommand, settings: StoreSettings) {
    this.name = command[0].toLowerCase();
    this.args = command.slice(1) as Buffer[];
    this.database = settings.database;
    this.timeoutMs = settings.timeoutMs;
    this.#settings = settings;
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve as (reply: unknown) => void;
      this.#reject = reject;
    });
  }

  reject(error: Error): void {
    this.#reject(this.#settings.classify?.(error) ?? error);
  }

  getSlot(): number | null {
    const key = this.args[this.#firstKeyIndex() ?? -1];
    return key === undefined ? null : slotOf(key);
  }

  #firstKeyIndex(): number | undefined {
    const { name, args } = this;
    // The table would list every one of a script's keys.
    if (name.startsWith("eval")) return Number(args[1]) > 0 ? 2 : undefined;
    return isKnownCommand(name) ? keyIndexes(name, args)[0] : 0;
  }
}
