import { text } from "../../../redis/bytes.ts";
import { Script } from "../../../redis/script.ts";
import type { RawReply } from "../../../redis/store.ts";
import type { Notes } from "../../database/backend.ts";
import type { Database } from "./database.ts";
import { writeScript } from "./lua/receipts.ts";

/** KEYS: META. ARGV: the field. Replies with a list of its value, if it has one. */
const GET_NOTE = new Script(
  `if redis.call("EXISTS", KEYS[1]) == 0 then return nil end
return { redis.call("HGET", KEYS[1], ARGV[1]) or nil }`,
  ["no-writes", "primary-only"],
);

/** KEYS: the fixed ones. ARGV: the field and its value. */
const SET_NOTE = writeScript(`call("HSET", META, ARGV[1], ARGV[2]) return ""`, ["primary-only"]);

/** The notes of a database are fields of META. */
export function notesIn(database: Database): Notes {
  const { store, layout: { fixedKeys } } = database;
  return {
    async get(name) {
      const read = () => GET_NOTE.run(store, fixedKeys.slice(0, 1), [`note:${name}`]);
      return (await database.readSafe(read) as RawReply[]).map(text)[0];
    },
    async set(name, note) {
      await database.write((ticket) =>
        SET_NOTE.run(store, fixedKeys, [`note:${name}`, note, ticket])
      );
    },
  };
}
