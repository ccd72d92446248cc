import { operationName } from "../../core/telemetry/otel.ts";
import { isReadOnly } from "../read_commands.ts";
import { invalidRequest } from "../upstash_redis_error.ts";

/** A command that has been checked and is ready to send. */
export interface EncodedCommand {
  json: string;
  readOnly: boolean;
}

/** Checks and encodes all of `commands`, so that a bad one stops the lot before any is sent. */
export function encodeCommands(commands: readonly (readonly unknown[])[]): EncodedCommand[] {
  if (!Array.isArray(commands)) throw invalidRequest("The commands must be an array of arrays");
  return Array.from(commands, (command, index) => ({
    json: encodeCommand(command, index),
    readOnly: isReadOnly(command),
  }));
}

/**
 * A command as JSON text. Elements that JSON or UTF-8 would alter are refused. `index` is the
 * command's place in a pipeline or transaction, for the message.
 */
export function encodeCommand(command: readonly unknown[], index?: number): string {
  if (!Array.isArray(command) || typeof command[0] !== "string" || command[0] === "") {
    const problem = Array.isArray(command) && command.length > 0
      ? `has ${describe(command[0])} at position 0, where its name belongs`
      : "must be an array that starts with its name";
    throw invalidRequest(`${subject(index)} ${problem}`);
  }
  let elements = command;
  for (let position = 0; position < command.length; position++) {
    const element = command[position];
    if (typeof element === "string" ? element.isWellFormed() : Number.isSafeInteger(element)) {
      continue;
    }
    if (typeof element !== "bigint" && !Number.isFinite(element)) {
      throw invalidRequest(
        `${subject(index)} (${operationName(command[0])}) has ${describe(element)} at position ` +
          `${position}. ${advice(element)}`,
      );
    }
    // As text, a fraction or a large integer does not depend on how the server prints a double.
    if (elements === command) elements = command.slice();
    elements[position] = String(element);
  }
  return JSON.stringify(elements);
}

function subject(index: number | undefined): string {
  return index === undefined ? "The command" : `Command ${index}`;
}

function describe(element: unknown): string {
  if (element === "") return "an empty string";
  if (typeof element === "string") return "a string with half a surrogate pair";
  if (element === null || element === undefined) return String(element);
  if (typeof element === "number") return Number.isFinite(element) ? "a number" : String(element);
  if (Array.isArray(element)) return "an array";
  return typeof element === "object" ? "an object" : `a ${typeof element}`;
}

function advice(element: unknown): string {
  if (typeof element === "string") return "UTF-8 cannot carry it.";
  if (ArrayBuffer.isView(element) || element instanceof ArrayBuffer) {
    return "Store bytes with setBytes.";
  }
  const json = typeof element === "object" && element !== null ? "; setJson stores objects" : "";
  return `Elements are strings, finite numbers or bigints${json}.`;
}
