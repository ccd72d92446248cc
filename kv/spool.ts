import { type Add, schedule } from "../bulk/scheduler.ts";
import { Committer } from "./committer.ts";
import { type Mutation, toSet } from "./mutation.ts";
import type { Page } from "./read_page.ts";
import { sampledSize, scanPages } from "./scan_pages.ts";
import type { KvOperation } from "./store.ts";

const MEMORY_BYTES = 32 << 20;
/** What an entry takes on the heap beyond its stored size. */
const ENTRY_OVERHEAD = 250;

/**
 * Holds entries until they can be applied: in memory while they are few, and the rest in a
 * temporary Deno KV file, the one format that keeps every value exactly.
 */
export class Spool implements AsyncDisposable {
  readonly #held: Page[] = [];
  #file?: Deno.Kv;
  #folder?: string;

  async fill(operation: KvOperation, pages: AsyncGenerator<Page>): Promise<void> {
    let bytes = 0;
    for await (const page of pages) {
      this.#held.push(page);
      bytes += page.length * (sampledSize(page) + ENTRY_OVERHEAD);
      if (bytes <= MEMORY_BYTES) continue;
      const committer = new Committer(await this.#openFile(), operation, "set");
      await schedule(operation, committer, async (add: Add<Mutation>) => {
        for await (const rest of pages) {
          await add(rest, ({ key, value }) => toSet(operation, key, value, undefined));
        }
      });
    }
  }

  async *pages(operation: KvOperation): AsyncGenerator<Page> {
    for (let page; (page = this.#held.shift());) yield page;
    if (this.#file) yield* scanPages(this.#file, operation, { prefix: [] });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#file?.close();
    await this.#removeFolder();
  }

  async #openFile(): Promise<Deno.Kv> {
    this.#folder = await Deno.makeTempDir({ prefix: "kvkit-pull-" });
    this.#file = await Deno.openKv(`${this.#folder}/spool.db`);
    // Where an open file can lose its name, not even a killed process leaves the data behind.
    if (Deno.build.os !== "windows") await this.#removeFolder();
    return this.#file;
  }

  async #removeFolder(): Promise<void> {
    if (this.#folder) await Deno.remove(this.#folder, { recursive: true });
    this.#folder = undefined;
  }
}
