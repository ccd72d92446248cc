import type { Option } from "commander";
import type { Limits } from "./stores/store.ts";

/** What every command is run with. */
export interface Session {
  /** The result goes to stdout as JSON. */
  json: boolean;
  limits: Limits;
  /** A plain address means the server's own keys, also where it has a default database. */
  redisKeys: boolean;
  /** The time at which to read a backup. */
  at?: Date;
  /** A signal for the last pass, at the first Ctrl-C or SIGTERM. The second aborts `limits.signal`. */
  takeFirstStop(): AbortSignal;
}

/** One command. `Flags` are what the parser makes of its `options`. */
export interface CommandDefinition<Flags = unknown> {
  usage: string;
  about: string;
  /** Arguments that follow the command's name. */
  examples: string[];
  options: Option[];
  /** It changes no store, so its errors need not say how much was applied. */
  onlyReads?: true;
  /** Further members of the JSON that reports a failure. */
  failureJson?: object;
  /** Prints its result, and says whether that is a success. */
  run(session: Session, flags: Flags, ...operands: (string | undefined)[]): Promise<boolean>;
}
