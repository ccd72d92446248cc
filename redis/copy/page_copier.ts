import { isAboutKeys, kindOf } from "../../core/failure.ts";
import type { Endpoint } from "../endpoint.ts";
import { type DumpedKey, isKeyType } from "../key.ts";
import { KeyReader } from "../read/key_reader.ts";
import type { RawArgument } from "../store.ts";
import type { KeyWriter } from "../write/key_writer.ts";

/** Joins a reader to a writer, by the quickest way that both ends have not refused yet. */
export class PageCopier {
  readonly #from: Endpoint;
  readonly #reader: KeyReader;
  readonly #writer: KeyWriter;
  /** Upstash takes each payload in a request of its own, and bills less for plain commands. */
  #prefersPayloads: boolean;

  constructor(from: Endpoint, to: Endpoint, writer: KeyWriter) {
    this.#from = from;
    this.#reader = new KeyReader(from);
    this.#writer = writer;
    this.#prefersPayloads = !from.store.isUpstash && !to.store.isUpstash;
  }

  async copy(names: RawArgument[]): Promise<void> {
    const left = await this.#copySmall(names);
    await Promise.all(
      left.map((name) => this.#copyOne(name).catch((reason) => this.#from.fail(name, reason))),
    );
  }

  /** Gives the names of the keys that have to be copied one by one. */
  async #copySmall(names: RawArgument[]): Promise<RawArgument[]> {
    const [{ pages }, writer] = [this.#reader, this.#writer];
    if (!this.#prefersPayloads || this.#from.unsupported.has("DUMP")) {
      return await pages.read(names, (keys) => writer.write(keys));
    }
    const refused: RawArgument[] = [];
    const left = writer.takesPacked
      ? await pages.dumpPacked(names, async (keys) => {
        refused.push(...await writer.restorePacked(keys, this.#from.clockAhead));
      })
      : await pages.dump(names, async (keys) => {
        const restore = (key: DumpedKey) =>
          this.#restore(key).then(
            (isDone) => isDone || refused.push(key.name),
            (reason) => this.#from.fail(key.name, reason),
          );
        await Promise.all(keys.map(restore));
      });
    return left.concat(refused);
  }

  async #copyOne(name: RawArgument): Promise<void> {
    const [reader, writer] = [this.#reader, this.#writer];
    if (await writer.keeps(name)) return void this.#from.operation.skipped++;
    let isDone = true;
    await reader.readOne(name, (key) => writer.writeOne(key), {
      wanted: (type) => this.#prefersPayloads || !isKeyType(type),
      use: async (key) => void (isDone = await this.#restore(key)),
    });
    if (!isDone) await reader.readOne(name, (key) => writer.writeOne(key));
  }

  /** False if the destination does not take this payload. */
  async #restore(key: DumpedKey): Promise<boolean> {
    try {
      await this.#writer.restore(key);
      return true;
    } catch (error) {
      const kind = kindOf(error);
      if (kind === "unsupported") this.#prefersPayloads = false;
      // A server holds a payload beside the key that it makes of it, so parts may still fit.
      else if (kind !== "full" && !isAboutKeys(error)) throw error;
      return false;
    }
  }
}
