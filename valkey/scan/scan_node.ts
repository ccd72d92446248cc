import type { Buffer } from "node:buffer";
import { ConnectionError } from "../errors.ts";
import type { Node } from "./node.ts";

const MOST_RESTARTS = 3;

/** What a scan selects, and how many keys the server looks at for each page. */
export interface ScanFilter {
  glob: string;
  type?: string;
  count: number;
}

/** The pages of one server's SCAN. */
export async function* scanNode(
  node: Node,
  { glob, type, count }: ScanFilter,
): AsyncGenerator<Buffer[], void> {
  const options = ["MATCH", glob, "COUNT", count, ...type === undefined ? [] : ["TYPE", type]];
  let cursor = "0";
  let cursorConnection = 0;
  for (let restarts = 0;;) {
    const [next, keys] = await node.ask<[Buffer, Buffer[]]>("scan", cursor, ...options);
    // After a restart or a failover, the old cursor would skip keys without a sign.
    if (cursor !== "0" && cursorConnection !== node.connection) {
      if (++restarts > MOST_RESTARTS) {
        throw new ConnectionError(`Cannot scan: ${node.address} keeps dropping the connection.`);
      }
      cursor = "0";
      continue;
    }
    [cursor, cursorConnection] = [next.toString(), node.connection];
    yield keys;
    if (cursor === "0") return;
  }
}
