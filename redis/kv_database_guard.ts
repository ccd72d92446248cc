import { text } from "./bytes.ts";
import type { Endpoint } from "./endpoint.ts";
import type { RedisSelection } from "./selection.ts";
import type { RawArgument } from "./store.ts";

/** What the keys of one database start with: any client's `keyPrefix`, then the encoded name. */
const STEM = /^(.*?)kvkit:\{([^{}]+)\}:/s;

/** What follows the stem in the keys that every database has. */
export const DATABASE_KEYS: string[] = ["meta", "index", "expiry", "queue", "messages"]
  .concat(Array.from({ length: 32 }, (_, shard) => `values:${shard}`));

/**
 * The keys of a Deno KV database on a server make sense only together and as of one instant, and
 * this code reads and writes a key at a time. So each database that it would copy inconsistently is
 * reported as one failed key, under the name that its keys start with.
 */
export class KvDatabaseGuard {
  readonly #end: Endpoint;
  readonly #failed = new Set<string>();
  readonly #restores = new Map<string, Promise<boolean>>();

  constructor(end: Endpoint) {
    this.#end = end;
  }

  /** Whether `name` may be read for a copy or an export. */
  mayRead(name: RawArgument): boolean {
    const stem = this.#stemOf(name);
    return !stem ||
      this.#fail(stem, "it would arrive damaged if read one key at a time", "Copy or export it");
  }

  /** Whether `name` may be deleted or overwritten. */
  mayChange(name: RawArgument): boolean {
    const stem = this.#stemOf(name);
    return !stem || this.#fail(stem, "work on plain keys leaves it alone", "Change or drop it");
  }

  /** Whether an import may write `name`. Older exports hold the keys of databases. */
  mayRestore(
    name: RawArgument,
    selection: RedisSelection,
    overwrite: boolean,
  ): boolean | Promise<boolean> {
    const stem = this.#stemOf(name);
    if (!stem) return true;
    if (!this.#restores.has(stem)) {
      this.#restores.set(stem, this.#admit(stem, selection, overwrite));
    }
    return this.#restores.get(stem)!;
  }

  /** Fails each database of which an import has brought only a part. */
  async checkRestored(): Promise<void> {
    for (const stem of this.#restores.keys()) {
      if (this.#failed.has(stem) || await this.#keysPresent(stem) === DATABASE_KEYS.length) {
        continue;
      }
      this.#fail(stem, "only some of its keys arrived", "Drop it");
    }
  }

  async #admit(stem: string, selection: RedisSelection, overwrite: boolean): Promise<boolean> {
    if (!DATABASE_KEYS.every((key) => selection.has(this.#shorten(stem + key)))) {
      return this.#fail(
        stem,
        "only some of its keys are selected",
        "Select them all to restore it",
      );
    }
    const present = await this.#keysPresent(stem);
    if (present === 0 || present === DATABASE_KEYS.length && !overwrite) return true;
    return this.#fail(stem, "the export's keys would mix with those it has", "First drop it");
  }

  async #keysPresent(stem: string): Promise<number> {
    return Number(await this.#end.ask("EXISTS", ...DATABASE_KEYS.map((key) => stem + key)));
  }

  /** With the client's prefix, in which a part of the stem may lie. */
  #stemOf(name: RawArgument): string | undefined {
    return stemOf(this.#end.store.keyPrefix + text(name));
  }

  #shorten(wholeName: string): string {
    return wholeName.slice(this.#end.store.keyPrefix.length);
  }

  #fail(stem: string, why: string, cure: string): false {
    if (this.#failed.has(stem)) return false;
    this.#failed.add(stem);
    const { store, operation } = this.#end;
    const [, keyPrefix, name] = STEM.exec(stem)!;
    const start = this.#shorten(stem);
    const client = keyPrefix && `, with the keyPrefix ${JSON.stringify(keyPrefix)}`;
    operation.fail(
      start,
      new Error(
        `The keys that start with ${JSON.stringify(start)} are a Deno KV database, and ${why}. ` +
          `${cure} as kv+${store.url}#${name}${client}, or exclude that prefix.`,
      ),
    );
    return false;
  }
}

/** What all keys of a database start with, if the server's key `name` is one of them. */
export function stemOf(name: RawArgument): string | undefined {
  const spelt = text(name);
  return spelt.includes("kvkit:{") ? STEM.exec(spelt)?.[0] : undefined;
}
