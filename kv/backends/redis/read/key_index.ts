import { text } from "../../../../redis/bytes.ts";
import type { Script } from "../../../../redis/script.ts";
import { rangeAfter } from "../../../database/backend.ts";
import type { ByteText } from "../../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../../database/limits.ts";
import type { KeyIndex } from "../../../database/reader.ts";
import type { Database } from "../database.ts";
import { MARK } from "../layout.ts";
import { COUNT, LIST_KEYS } from "../lua/read.ts";
import { rangeWords } from "./read_script.ts";

export function keyIndexOf(database: Database): KeyIndex {
  async function ask(script: Script, words: string[]): Promise<string[]> {
    database.checkOpen();
    const run = () => script.run(database.store, database.layout.fixedKeys, words);
    return text(await database.readSafe(run)).split(MARK);
  }

  return {
    async keys(range) {
      const keys: ByteText[] = [];
      for (let rest = range;;) {
        const [last, ...found] = await ask(LIST_KEYS, rangeWords(rest));
        if (keys.push(...found) >= range.limit || !last) return keys.slice(0, range.limit);
        rest = rangeAfter(range, last, MAX_READ_ENTRIES);
      }
    },
    async count({ start, end }) {
      const [total, ...expired] = await ask(COUNT, [`[${start}`, `(${end}`, `${MAX_READ_ENTRIES}`]);
      // Too many entries have expired to name them all.
      if (expired.length === MAX_READ_ENTRIES) return undefined;
      return Number(total) - expired.filter((key) => key >= start && key < end).length;
    },
  };
}
