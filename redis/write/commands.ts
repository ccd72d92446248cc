import type { KeyType, Row } from "../key/key.ts";
import type { RawArgument } from "../store.ts";

/** The command that adds rows to a key of each type. */
export const ADD_COMMANDS: Record<KeyType, string> = {
  string: "APPEND",
  hash: "HSET",
  list: "RPUSH",
  set: "SADD",
  zset: "ZADD",
  stream: "XADD",
};

/** What follows the key in that command. XADD takes one row at a time, as it is. */
export function itemsOf(type: KeyType, rows: Row[]): RawArgument[] {
  const items: RawArgument[] = [];
  for (const row of rows) {
    if (type === "zset") items.push(row[1], row[0]);
    else if (type === "hash") items.push(row[0], row[1]);
    else items.push(row[0]);
  }
  return items;
}
