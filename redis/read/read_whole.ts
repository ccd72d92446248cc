import { textIfExact, toBytes } from "../bytes.ts";
import type { RedisKey, Row } from "../key/key.ts";
import type { RawArgument } from "../store.ts";
import type { KeyReader } from "./key_reader.ts";

/** One key of any size with all its rows in memory, and a string as one row. */
export async function readWhole(
  reader: KeyReader,
  name: RawArgument,
): Promise<RedisKey | undefined> {
  let whole: RedisKey | undefined;
  await reader.readOne(name, async ({ rest, ...key }) => {
    const rows = [key.rows, ...await Array.fromAsync(rest ?? [])].flat();
    whole = { ...key, rows: key.type === "string" ? [[await joined(rows)]] : rows };
  });
  return whole;
}

async function joined(pieces: Row[]): Promise<RawArgument> {
  const blob = new Blob(pieces.map(([piece]) => toBytes(piece) as Uint8Array<ArrayBuffer>));
  return textIfExact(await blob.bytes());
}
