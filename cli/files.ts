import { statSync } from "node:fs";
import { UsageError } from "./usage_error.ts";

const SQLITE_HEADER = "SQLite format 3\0";

/** A file to read, or stdin for "-". */
export async function openInput(path: string): Promise<ReadableStream<Uint8Array>> {
  if (path === "-") return Deno.stdin.readable;
  const info = statSync(path, { throwIfNoEntry: false });
  if (!info) throw new Error(`${path} does not exist`);
  if (info.isDirectory()) throw new Error(`${path} is a folder`);
  return (await Deno.open(path)).readable;
}

/** Whether an operand of `diff` is an export, and not a store. */
export async function isExportFile(operand: string): Promise<boolean> {
  if (operand === "-") return true;
  if (operand === "" || operand.includes("://")) return false;
  const info = statSync(operand, { throwIfNoEntry: false });
  if (!info) throw new Error(`${operand} does not exist`);
  if (info.isDirectory()) return false;
  // A pipe cannot be a store, and reading its header would consume it.
  if (!info.isFile()) return true;
  using file = await Deno.open(operand);
  const header = new Uint8Array(SQLITE_HEADER.length);
  await file.read(header);
  return new TextDecoder().decode(header) !== SQLITE_HEADER;
}

/** Refuses to write over the file of the store that `operand` names, or over its log. */
export async function checkOutput(output: string, operand: string): Promise<void> {
  const [target, store] = await Promise.all([output, operand].map(realPath));
  if (target && store && ["", "-wal", "-shm"].some((suffix) => target === store + suffix)) {
    throw new UsageError("The output file is the store itself");
  }
}

function realPath(path: string): Promise<string | undefined> {
  return Deno.realPath(path).catch(() => undefined);
}
