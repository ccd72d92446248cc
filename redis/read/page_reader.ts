import { allOnceSettled } from "../../core/all_once_settled.ts";
import type { Endpoint } from "../endpoint.ts";
import { type DumpedKey, PART_BYTES, type RedisKey, toRows } from "../key/key.ts";
import type { Script } from "../script.ts";
import type { RawArgument, RawReply } from "../store.ts";
import { expiresAtOf } from "./expiry.ts";
import type { Limiter } from "../../core/limiter.ts";
import {
  DUMP_PAGE,
  FIRST_TYPE,
  NOT_SMALL,
  READ_PAGE,
  SMALL_KEY_BYTES,
  SMALL_TYPES,
} from "./page_scripts.ts";

const DIGIT_ZERO = 48;
/** A SCAN page of 1,000 is often a little longer. */
const PAGE_KEYS = 1500;

/** The expiry, by the source's clock, and the payload of each of `names`, as Lua packed them. */
export interface PackedKeys {
  names: RawArgument[];
  packed: Uint8Array;
}

/** Reads the small keys of a page with few scripts. Each method gives the names of the other keys. */
export class PageReader {
  readonly #from: Endpoint;
  readonly #budget: Limiter;

  constructor(from: Endpoint, budget: Limiter) {
    this.#from = from;
    this.#budget = budget;
  }

  read(names: RawArgument[], use: (keys: RedisKey[]) => Promise<void>): Promise<RawArgument[]> {
    const flags = this.#from.store.isUpstash ? ["billed"] : [];
    return this.#run(READ_PAGE, flags, names, async (reply, asked, left) => {
      const keys: RedisKey[] = [];
      for (let i = 0; i < reply.length; i += 3) {
        const [name, verdict] = [asked[i / 3], Number(reply[i])];
        if (verdict === NOT_SMALL) left.push(name);
        if (verdict < FIRST_TYPE) continue;
        const type = SMALL_TYPES[verdict - FIRST_TYPE];
        const expiresAt = expiresAtOf(this.#from, reply[i + 1]);
        keys.push({ name, type, expiresAt, rows: toRows(type, reply[i + 2] as Uint8Array[]) });
      }
      if (keys.length > 0) await use(keys);
      return reply.length / 3;
    });
  }

  dump(names: RawArgument[], use: (keys: DumpedKey[]) => Promise<void>): Promise<RawArgument[]> {
    return this.#dump([], names, (names, found) =>
      use(names.map((name, i) => ({
        name,
        expiresAt: expiresAtOf(this.#from, (found as RawReply[])[2 * i]),
        payload: (found as Uint8Array[])[2 * i + 1],
      }))));
  }

  dumpPacked(names: RawArgument[], use: (keys: PackedKeys) => Promise<void>) {
    return this.#dump(
      ["pack"],
      names,
      (names, found) => use({ names, packed: found as Uint8Array }),
    );
  }

  #dump(
    flags: string[],
    names: RawArgument[],
    use: (names: RawArgument[], found: RawReply) => Promise<void>,
  ): Promise<RawArgument[]> {
    return this.#run(DUMP_PAGE, flags, names, async (reply, asked, left) => {
      const verdicts = reply[0] as Uint8Array;
      const dumped: RawArgument[] = [];
      verdicts.forEach((digit, i) => {
        if (digit === DIGIT_ZERO + FIRST_TYPE) dumped.push(asked[i]);
        else if (digit === DIGIT_ZERO + NOT_SMALL) left.push(asked[i]);
      });
      if (dumped.length > 0) await use(dumped, reply[1]);
      return verdicts.length;
    });
  }

  /** `take` deals with one reply, and says how many of the names the script reached. */
  async #run(
    script: Script,
    flags: string[],
    names: RawArgument[],
    take: (reply: RawReply[], asked: RawArgument[], left: RawArgument[]) => Promise<number>,
  ): Promise<RawArgument[]> {
    const from = this.#from;
    const left = names.filter((name) => !from.canScript(name));
    const runOnce = (asked: RawArgument[], room: number) =>
      this.#budget.holding(room + SMALL_KEY_BYTES, async () => {
        const keys = asked.map((name) => from.keyOf(name));
        const reply = await from.tryBatch(
          script,
          () => from.operation.request(() => script.run(from.store, keys, [`${room}`, ...flags])),
        );
        if (reply) return await take(reply as RawReply[], asked, left);
        left.push(...asked);
        return asked.length;
      });
    const groups = from.bySlot(names.filter((name) => from.canScript(name)), (name) => name);
    await allOnceSettled(groups.map(async (group) => {
      // A cluster's page has many slots, which share the room.
      const room = Math.ceil(PART_BYTES * group.length / names.length);
      for (let done = 0, count = PAGE_KEYS; done < group.length;) {
        const taken = await runOnce(group.slice(done, done + count), Math.max(room, 16_384));
        [done, count] = [done + taken, Math.min(2 * taken, PAGE_KEYS)];
      }
    }));
    return left;
  }
}
