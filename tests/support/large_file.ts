import { tempKv } from "@scope/kvkit/fixtures";
import { LARGEST_COMPARED_BYTES } from "../../kv/backends/file/file_feed.ts";
import { openSqlite } from "./sqlite.ts";

/** Gives a KV file so many free pages that a follower keeps a log in it. */
export function enlarge(path: string): void {
  const sqlite = openSqlite(path);
  sqlite.exec(`BEGIN IMMEDIATE;
    CREATE TABLE padding AS SELECT zeroblob(${LARGEST_COMPARED_BYTES}); DROP TABLE padding; COMMIT`);
  sqlite.close();
}

export const largeFile: typeof tempKv = async (...entries) => {
  const kv = await tempKv(...entries);
  enlarge(kv.path);
  return kv;
};

/** A follower finds the changes of these two in different ways. */
export const FILE_SIZES = [["a small file", tempKv], ["a large file", largeFile]] as const;
