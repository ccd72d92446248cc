import type { Sendable } from "../commands/sendable.ts";

/** Puts exact values back in place of the integers that the parser rounds in one connection. */
export class ExactIntegers {
  #command?: Sendable;
  #values: bigint[] = [];

  /** Notes that `value` is the next unsafe integer in the reply to `command`. */
  expect(command: Sendable, value: bigint): void {
    if (command !== this.#command) {
      this.#command = command;
      this.#values = [];
      const values = this.#values.values();
      const { resolve } = command;
      // If the reply is cut and the command sent again, the newer wrapper leaves nothing to restore.
      command.resolve = (reply) => resolve(restore(reply, values));
    }
    this.#values.push(value);
  }
}

function restore(reply: unknown, values: Iterator<bigint>): unknown {
  if (Array.isArray(reply)) return reply.map((element) => restore(element, values));
  return typeof reply === "number" && !Number.isSafeInteger(reply) ? values.next().value : reply;
}
