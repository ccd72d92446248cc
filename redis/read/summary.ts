import { identityOf } from "../bytes.ts";
import { Fingerprint, type RedisKey, type Row } from "../key.ts";
import type { RawArgument } from "../store.ts";
import type { KeyReader } from "./key_reader.ts";

/** What is kept of a key to compare it. */
export interface Summary {
  name: RawArgument;
  /** Equal for keys of equal content. A key that could not be read has none. */
  content?: string;
  expiresAt?: number;
  /** Equal for hashes whose fields expire at the same times. */
  fieldExpiry?: string;
}

/** Summaries by the `identityOf` their names. A key that does not exist has none. */
export type Summaries = Map<string, Summary>;

/** Takes the rows of one key in parts. When a pending entry was delivered plays no part. */
export class Summarizer {
  readonly #key: RedisKey;
  readonly #content: Fingerprint;
  #fieldExpiry?: Fingerprint;

  constructor(key: RedisKey) {
    this.#key = key;
    this.#content = new Fingerprint(key.type);
    this.add(key.rows);
  }

  add(rows: Row[]): void {
    this.#content.add(rows);
    if (this.#key.type !== "hash") return;
    for (const row of rows) {
      if (row.length > 2) (this.#fieldExpiry ??= new Fingerprint("hash")).add([[row[0], row[2]]]);
    }
  }

  finish(): Summary {
    const { name, expiresAt, stream } = this.#key;
    if (stream) {
      const groups = stream.groups.map(({ name, lastId, pending }) => [
        identityOf(name),
        lastId,
        ...pending.flatMap(([id, consumer]) => [id, consumer]),
      ]);
      this.#content.add([[stream.lastId], ...groups.sort(([a], [b]) => a < b ? -1 : 1)]);
    }
    const fieldExpiry = this.#fieldExpiry?.toString();
    return { name, content: `${this.#content}`, expiresAt, fieldExpiry };
  }
}

export async function summaryOf(key: RedisKey): Promise<Summary> {
  const summarizer = new Summarizer(key);
  if (key.rest) { for await (const rows of key.rest) summarizer.add(rows); }
  return summarizer.finish();
}

export async function summarize(reader: KeyReader, names: RawArgument[]): Promise<Summaries> {
  const summaries: Summaries = new Map();
  const unread = await reader.read(names, async (keys) => {
    for (const key of keys) summaries.set(identityOf(key.name), await summaryOf(key));
  });
  for (const name of unread) summaries.set(identityOf(name), { name });
  return summaries;
}
