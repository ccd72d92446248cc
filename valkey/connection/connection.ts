import type { Socket } from "node:net";
import type { RedisOptions } from "iovalkey";
import type { Sendable } from "../commands/sendable.ts";

/** All that this folder needs of iovalkey's connection to one server. */
export interface Connection {
  readonly options: RedisOptions;
  /** The current socket. Every reconnect brings a new one. */
  readonly socket: Socket;
  /** True from the end of the handshake until the socket takes no more. */
  readonly isWritable: boolean;
  readonly isSubscriber: boolean;
  /** The first of the commands that are written and not answered. */
  readonly oldestInFlight: Sendable | undefined;
  /** Whether the socket takes more, as of `checkRoom` or its last write. */
  readonly hasRoom: boolean;
  checkRoom(): void;
  /** Takes the command's bytes for the next `flush`. False if it was rejected instead. */
  write(command: Sendable, args?: Sendable["args"]): boolean;
  /** Takes a login for the next `flush`. Nothing may be in flight. */
  writeLogin(auth: string[], settle: (refusal?: Error) => void): void;
  flush(): void;
  /** Sets the database that iovalkey takes for selected, and against which it emits `select`. */
  noteDatabase(database: number): void;
}
