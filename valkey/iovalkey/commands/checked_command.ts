import { Command } from "iovalkey";
import type { Buffer } from "node:buffer";
import { encodeArguments } from "../../commands/check_arguments.ts";
import { UnsafeIntegerError } from "../../errors.ts";

type Transformed = ReturnType<Command["transformReply"]>;

/** A command that sends bytes as bytes, and is withdrawn if an argument has no faithful form. */
export class CheckedCommand extends Command {
  // Declared only: the base constructor sets `withdrawn` before a field would be initialised.
  declare withdrawn?: Error;
  /** The name as `call` got it, where that is not lowercase. */
  declare spelling?: string;

  /** iovalkey calls this after spreading arrays and records, and before adding `keyPrefix`. */
  override stringifyArguments(): void {
    this.withdrawn = encodeArguments(this.name, this.args);
    if (this.withdrawn) this.args = [];
    else super.stringifyArguments();
  }

  /** Reply transformers go by spelling: `call("HGETALL")` gives the raw array. */
  override transformReply(reply: Buffer | Buffer[]): Transformed {
    const { name, spelling } = this;
    if (spelling === undefined) return super.transformReply(reply);
    this.name = spelling;
    try {
      return super.transformReply(reply);
    } finally {
      this.name = name;
    }
  }
}

/** A command whose method is typed to give a `number` for an integer reply. */
export class TypedCommand extends CheckedCommand {
  override transformReply(reply: Buffer | Buffer[]): Transformed {
    if (typeof reply === "bigint") throw new UnsafeIntegerError(this.name, reply);
    return super.transformReply(reply);
  }
}
