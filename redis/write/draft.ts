import { allOnceSettled } from "../../core/all_once_settled.ts";
import { kindOf, refusal } from "../../core/failure.ts";
import { text } from "../bytes.ts";
import { CLOCK_TOLERANCE_MS, type Endpoint } from "../endpoint.ts";
import { errorInScript } from "../error_reply.ts";
import { type KeyType, LENGTH_COMMANDS } from "../key/key.ts";
import { tagFor } from "../slot.ts";
import type { RawArgument, RawCommand, RawReply } from "../store.ts";
import { scriptWords, WRITE_PAGE } from "./scripts.ts";

/** If the process is killed, a draft removes itself after this long. */
const LIFETIME_MS = `${24 * 3600 * 1000}`;

/** A key that is built under another name, in the same slot, and renamed when it is whole. */
export class Draft {
  readonly to: Endpoint;
  readonly name: string;
  readonly #key: RawArgument;
  #mayExist = false;

  constructor(to: Endpoint, key: RawArgument) {
    this.to = to;
    this.#key = key;
    this.name = `${to.store.keyPrefix}kvkit-draft:{${tagFor(key)}}${crypto.randomUUID()}`;
  }

  /** Runs the command `name` on the draft once for each list of items, in order. */
  async add(name: string, lists: RawArgument[][]): Promise<void> {
    const commands = lists.map((items): RawCommand => [name, this.name, ...items]);
    const isRoutable = (command: RawCommand) => this.to.store.route(command) !== "none";
    if (commands.every(isRoutable)) return void await this.send(commands);
    for (const items of lists) await this.#kept([this.#addByScript(name, items)]);
  }

  /** Sends commands, each of which may be the one that makes the draft, in one tick. */
  send(commands: RawCommand[]): Promise<RawReply[]> {
    return this.#kept(commands.map((command) => this.to.ask(...command)));
  }

  /** A draft that is evicted is made anew by the next write, and only its length shows that. */
  async checkLength(type: KeyType, expected: number): Promise<void> {
    const length = Number(await this.to.ask(LENGTH_COMMANDS[type], this.name));
    if (length !== expected) throw dropped();
  }

  /** Renames the draft to the key, and gives the counter to add to. `expiresAt` is by the server's clock. */
  async commit(
    expiresAt: number | undefined,
    overwrite: boolean,
  ): Promise<"applied" | "skipped" | "expired"> {
    const { to, name } = this;
    if (expiresAt === undefined) await to.ask("PERSIST", name);
    else if (!Number(await to.ask("PEXPIREAT", name, `${expiresAt}`))) throw dropped();
    try {
      const reply = await to.write(overwrite ? "RENAME" : "RENAMENX", name, this.#key);
      this.#mayExist = text(reply) === "0";
      return this.#mayExist ? "skipped" : "applied";
    } catch (error) {
      if (kindOf(error) !== "refused" || Number(await to.ask("EXISTS", name))) throw error;
      const left = (expiresAt ?? Infinity) - to.clockAhead - Date.now();
      if (left > CLOCK_TOLERANCE_MS) throw dropped();
      return "expired";
    }
  }

  async discard(): Promise<void> {
    const { operation, store } = this.to;
    if (this.#mayExist) await operation.cleanUp(() => store.send(["UNLINK", this.name]));
  }

  async #kept(writes: Promise<RawReply>[]): Promise<RawReply[]> {
    this.#mayExist = true;
    const replies = await allOnceSettled([
      ...writes,
      this.to.ask("PEXPIRE", this.name, LIFETIME_MS),
    ]);
    return replies.slice(0, -1);
  }

  async #addByScript(name: string, items: RawArgument[]): Promise<RawReply> {
    const { operation, store } = this.to;
    const words: RawArgument[] = ["extend", ""];
    scriptWords(words, store, name, items);
    const reply = await operation.request(() => WRITE_PAGE.run(store, [this.name], words));
    const [outcome] = reply as RawReply[];
    if (outcome instanceof Uint8Array) throw errorInScript(text(outcome));
    return outcome;
  }
}

function dropped(): Error {
  return refusal("The destination lost part of the key while it was built, as eviction does");
}
