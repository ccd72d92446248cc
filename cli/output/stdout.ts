import { unlessAborted } from "../../core/promises.ts";
import { clearProgress, printable } from "./terminal.ts";

const utf8 = new TextEncoder();

/** Waits while the pipe is full, until `signal` aborts. */
export async function writeOut(bytes: Uint8Array, signal?: AbortSignal): Promise<void> {
  clearProgress();
  for (let written = 0; written < bytes.length;) {
    written += await unlessAborted(Deno.stdout.write(bytes.subarray(written)), signal);
  }
}

/** Prints lines with their control characters escaped. False if the reader has left, as `head` does. */
export function print(lines: string[], signal?: AbortSignal): Promise<boolean> {
  return printAsItIs(lines.map((line) => `${printable(line)}\n`).join(""), signal);
}

/** Like `print`, for whole lines of a file's text. Only a terminal gets escapes. */
export function printText(text: string, signal?: AbortSignal): Promise<boolean> {
  if (!Deno.stdout.isTerminal()) return printAsItIs(text, signal);
  return print(text.split(/\r?\n/).slice(0, -1), signal);
}

async function printAsItIs(text: string, signal?: AbortSignal): Promise<boolean> {
  try {
    await writeOut(utf8.encode(text), signal);
    return true;
  } catch (error) {
    if (error instanceof Deno.errors.BrokenPipe) return false;
    throw error;
  }
}

export async function printJson(value: object): Promise<void> {
  await print([JSON.stringify(value)]);
}
